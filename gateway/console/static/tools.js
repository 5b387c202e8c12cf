// The caller's tools. A list asks every app and wakes the lazy ones, so only a person causes one.

import { $, el, show } from "./dom.js";
import { mcp } from "./door.js";
import { trial } from "./trial.js";

const MOST_SHOWN = 200;

let tools = [];
let listing;

const summary = (tool) => (tool.description ?? "").trim().split("\n")[0];

function gaps(title, tone, entries, words) {
  const items = entries.map((entry) => el("li", {}, el("b", {}, String(entry.app)), words(entry)));
  return items.length > 0 && el("div", { class: `notice ${tone}` }, el("h2", {}, title), el("ul", {}, items));
}

async function list() {
  $("ask").ariaDisabled = "true";
  show($("tool-count"), "Asking every app…");
  try {
    const { tools: listed, _meta: meta } = await mcp("tools/list");
    // The list is in the fleet's order, which JavaScript does not keep for names that are numbers.
    const answered = listing.order.flatMap((app) => Array(meta["fleetdoor/answered"][app] || 0).fill(app));
    tools = listed.map((tool, index) => ({ tool, app: answered.length === listed.length ? answered[index] : "" }));
    show(
      $("gaps"),
      gaps("Did not answer", "bad", meta["hanzo.ai/unavailable"] ?? [], (gap) => ` (${gap.reason}): ${gap.error}`),
      gaps("Withheld", "warn", meta["fleetdoor/withheld"] ?? [], (gap) => `/${gap.name} (${gap.reason})`),
    );
  } catch (error) {
    tools = [];
    show($("gaps"), el("p", { class: "notice bad", role: "alert" }, error.message));
  }
  listing.at = new Date().toLocaleTimeString();
  $("ask").ariaDisabled = null;
  filter();
}

function open(entry, button) {
  for (const other of $("tool-list").querySelectorAll("button")) other.ariaCurrent = other === button ? "true" : null;
  $("tool").replaceChildren(...trial(entry.tool, entry.app));
  $("tool").hidden = false;
  $("tool-name").focus();
}

function item(entry) {
  const { tool, app } = entry;
  const parts = [el("code", {}, tool.name), el("span", { class: "tag" }, app), el("small", {}, summary(tool))];
  return el("li", {}, el("button", { onclick: (event) => open(entry, event.currentTarget) }, parts));
}

function filter() {
  const words = $("search").value.toLowerCase().split(/\s+/);
  const found = tools.filter(({ tool, app }) => {
    const text = `${tool.name} ${app} ${tool.title ?? ""} ${tool.description ?? ""}`.toLowerCase();
    return words.every((word) => text.includes(word));
  });
  const left = found.length - MOST_SHOWN;
  const note = left > 0 ? `${left} more. Search to narrow them down.` : !found.length && "No tool matches.";
  $("tool-list").replaceChildren(...found.slice(0, MOST_SHOWN).map(item));
  if (note) $("tool-list").append(el("li", { class: "empty" }, note));
  if (listing.at) show($("tool-count"), `${found.length} of ${tools.length}, listed at ${listing.at}`);
}

export function update(status) {
  const first = !listing;
  listing = Object.assign(listing ?? {}, { order: status.apps.map((app) => app.name) });
  if (first) list();
}

$("search").addEventListener("input", filter);
$("ask").addEventListener("click", () => $("ask").ariaDisabled || list());

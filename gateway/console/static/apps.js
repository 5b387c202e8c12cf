// The fleet, and one app in detail. Nothing here asks an app.

import { $, badge, choose, duration, el, show, svg } from "./dom.js";
import { request } from "./door.js";

const WINDOW = 600;
const STEP = 5;
const KINDS = { run: "Started by the door", command: "stdio", socket: "Unix socket", url: "Remote", openapi: "OpenAPI" };
const STATES = { idle: "It starts when it is next asked.", unasked: "It runs on its own, and nobody has asked it yet." };

let chosen;
let picked;

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const callsOf = (app) => sum(Object.values(app.calls));
const peakOf = (app) => Math.max(0, ...app.history.map(([, , mean]) => mean));
const figure = (label, value, tone) => el("div", { class: tone }, el("dt", {}, label), el("dd", {}, value));

function ago(at, now) {
  const seconds = Math.max(0, now - at);
  const [size, unit] = seconds < 90 ? [1, "s"] : seconds < 5400 ? [60, "min"] : [3600, "h"];
  return `${Math.round(seconds / size)} ${unit} ago`;
}

/** One bar for the mean of each step. */
function chart(app, now, kind) {
  const peak = peakOf(app);
  const last = Math.ceil(now / STEP) * STEP;
  const bars = app.history.map(([end, calls, mean]) => {
    const height = Math.max(3, (mean / (peak || 1)) * 100);
    const title = `${new Date(end * 1000).toLocaleTimeString()}: ${calls} calls, mean ${duration(mean)}`;
    const box = { x: WINDOW - STEP - (last - end), y: 100 - height, width: kind === "spark" ? STEP : STEP - 1, height };
    return svg("rect", box, svg("title", {}, title));
  });
  const label = peak ? `Mean latency over 10 minutes, at most ${duration(peak)}` : "No calls in 10 minutes";
  const frame = { viewBox: `0 0 ${WINDOW} 100`, preserveAspectRatio: "none", role: "img", "aria-label": label };
  return svg("svg", { class: `chart ${kind}`, ...frame }, bars);
}

function totals({ apps, refusals, metrics, staff }) {
  const troubled = apps.filter((app) => ["down", "failing", "misconfigured"].includes(app.state)).length;
  const count = (numbers) => (metrics ? sum(numbers).toLocaleString() : "–");
  return [
    figure("Apps up", `${apps.filter((app) => app.state === "up").length} of ${apps.length}`),
    figure("In trouble", troubled, troubled ? "bad" : null),
    figure("Calls", count(apps.map(callsOf))),
    figure("Failed", count(apps.map((app) => app.failed))),
    staff && figure("Refused", count(Object.values(refusals))),
  ];
}

function cells(app, { now, metrics }) {
  return [
    el("th", { scope: "row" }, el("a", { href: `#apps/${app.name}` }, app.name)),
    el("td", {}, badge(app.state)),
    el("td", { class: "number" }, metrics ? callsOf(app).toLocaleString() : "–"),
    el("td", { class: "number wide" }, metrics ? app.failed.toLocaleString() : "–"),
    el("td", { class: "number" }, duration(app.mean_ms)),
    el("td", { class: "wide" }, chart(app, now, "spark")),
  ];
}

function facts(app, { now }) {
  const error = app.last_error;
  const asked = app.asked_at ? ` · listed ${ago(app.asked_at, now)}` : "";
  const outcomes = Object.entries(app.calls).map(([outcome, count]) => `${count.toLocaleString()} ${outcome}`);
  return [
    el("p", { class: "faint" }, badge(app.state), ` ${KINDS[app.kind] ?? ""}${asked}`),
    el("p", { class: "said" }, app.detail || STATES[app.state]),
    el(
      "dl",
      { class: "figures" },
      figure("Mean", duration(app.mean_ms)),
      figure("95% within", duration(app.p95_ms)),
      figure("Restarts", app.restartable ? app.restarts : "–"),
    ),
    el("h3", {}, "Latency", el("span", {}, peakOf(app) > 0 && `peak ${duration(peakOf(app))}`)),
    chart(app, now, "large"),
    el("p", { class: "axis" }, el("span", {}, "10 min ago"), el("span", {}, outcomes.join(" · ")), "now"),
    error && el("h3", {}, "Last error", el("span", {}, ago(error.at, now))),
    error && el("p", { class: "notice bad" }, el("b", {}, error.reason), error.text && `: ${error.text}`),
  ];
}

async function showOutput(name) {
  const { lines } = await request(`/v1/status/apps/${name}/output`);
  if (name !== chosen) return;
  const output = $("output");
  const atEnd = output.scrollTop + output.clientHeight >= output.scrollHeight - 8;
  show(output, lines.join("\n"));
  if (atEnd) output.scrollTop = output.scrollHeight;
}

export async function update(status, wanted) {
  const app = status.apps.find((each) => each.name === wanted) ?? status.apps[0];
  const rows = $("app-rows");
  show($("totals"), totals(status));
  while (rows.rows.length > status.apps.length) rows.deleteRow(-1);
  status.apps.forEach((each, index) => {
    const row = rows.rows[index] ?? rows.insertRow();
    row.ariaCurrent = each === app ? "true" : null;
    show(row, cells(each, status));
  });
  $("no-apps").hidden = Boolean(app);
  $("app").hidden = !app;
  if (!app) return;
  if (app.name !== chosen) for (const id of ["output", "restart-trouble"]) show($(id));
  chosen = app.name;
  show($("app-name"), app.name);
  show($("app-facts"), facts(app, status));
  if (wanted && wanted !== picked) $("app-name").focus();
  picked = wanted;
  $("restart").hidden = !(status.staff && app.restartable);
  $("app-output").hidden = !status.staff;
  if (status.staff) await showOutput(app.name);
}

$("restart").addEventListener("click", async () => {
  const name = chosen;
  const warning = el("p", {}, "Calls in flight there will fail.");
  if ((await choose(`Restart ${name}?`, warning, { yes: "Restart", no: "Cancel" })) !== "yes") return;
  try {
    await request(`/v1/status/apps/${name}/restart`, { method: "POST" });
    show($("restart-trouble"));
  } catch (error) {
    show($("restart-trouble"), error.message);
  }
  dispatchEvent(new Event("outdated"));
});

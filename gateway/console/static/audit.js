// The audit log, newest first.

import { $, badge, duration, el, show } from "./dom.js";
import { request } from "./door.js";

let query = "";

function row(event) {
  const when = new Date(event.time).toLocaleString([], { dateStyle: "short", timeStyle: "medium" });
  return el(
    "tr",
    {},
    el("td", { class: "faint" }, el("time", { datetime: event.time, title: event.time }, when)),
    el("td", {}, event.actor),
    el("td", {}, event.action),
    el("td", {}, el("code", {}, event.target)),
    el("td", {}, badge(event.outcome), event.count > 1 && ` × ${event.count}`),
    el("td", { class: "faint" }, event.category),
    el("td", { class: "number" }, duration(event.duration_ms || null)),
  );
}

export async function update() {
  const asked = query;
  const { events } = await request(`/v1/status/audit?${asked}`);
  if (asked !== query) return;
  show($("events"), events.map(row));
  $("no-events").hidden = events.length > 0;
}

function applyFilters(event) {
  event.preventDefault();
  const chosen = [...new FormData($("filters"))].map(([name, value]) => [name, value.trim()]);
  query = String(new URLSearchParams(chosen.filter(([, value]) => value)));
  dispatchEvent(new Event("outdated"));
}

for (const name of ["submit", "change"]) $("filters").addEventListener(name, applyFilters);

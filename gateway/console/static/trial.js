// Trying one tool: its form, the questions that a call raises, and the result.

import { badge, choose, duration, el, show } from "./dom.js";
import { mcp, parseExactly, wrap } from "./door.js";
import { fields, propertiesOf, wholeJson } from "./form.js";

const MOST_ROUNDS = 20;
const pretty = (value) => JSON.stringify(value, null, 2);
const pre = (text) => el("pre", { tabindex: 0 }, text);
const folded = (title, value) => el("details", {}, el("summary", {}, title), pre(pretty(value)));

/** The arguments that the tool wants repeated in Mcp-Param-* headers. */
function mirrors(schema, values) {
  return propertiesOf(schema).flatMap(([name, property]) => {
    const value = values?.[name];
    if (value == null) return [];
    if (!property["x-mcp-header"]) return mirrors(property, value);
    return [[`Mcp-Param-${property["x-mcp-header"]}`, wrap(typeof value === "string" ? value : JSON.stringify(value))]];
  });
}

async function answer(tool, { method, params }) {
  if (method !== "elicitation/create" || params.mode === "url") throw new Error("The console cannot answer this app.");
  const form = fields(params.requestedSchema);
  const content = [el("p", { class: "said" }, String(params.message)), form.node];
  const action = (await choose(`A question about ${tool.name}`, content, { accept: "Accept", decline: "Decline" })) || "cancel";
  return action === "accept" ? { action, content: form.read() } : { action };
}

async function call(tool, values, signal) {
  const headers = { "Mcp-Name": wrap(tool.name), ...Object.fromEntries(mirrors(tool.inputSchema, values)) };
  let retry = {};
  for (let round = 0; round < MOST_ROUNDS; round++) {
    const began = performance.now();
    const params = { name: tool.name, arguments: values, ...retry };
    const result = await mcp("tools/call", params, { headers, signal, parse: parseExactly });
    if (result.resultType !== "input_required") return [result, performance.now() - began];
    const answers = [];
    for (const [key, question] of Object.entries(result.inputRequests ?? {})) {
      answers.push([key, await answer(tool, question)]);
    }
    retry = { inputResponses: Object.fromEntries(answers), requestState: result.requestState };
  }
  throw new Error(`The app still asks after ${MOST_ROUNDS} rounds.`);
}

function block(content) {
  if (content?.type === "text") return pre(String(content.text));
  if (content?.type === "image" && /^image\/(png|jpeg|gif|webp)$/.test(content.mimeType)) {
    return el("img", { src: `data:${content.mimeType};base64,${content.data}`, alt: "An image from the tool" });
  }
  return pre(pretty(content));
}

function outcome(result, ms) {
  const blocks = Array.isArray(result.content) ? result.content.map(block) : [];
  return [
    el("p", { class: "faint" }, badge(result.isError ? "tool_error" : "ok"), ` ${duration(ms)}`),
    ...(blocks.length || !("structuredContent" in result) ? blocks : [pre(pretty(result.structuredContent))]),
    folded("Whole result", result),
  ];
}

export function trial(tool, app) {
  let form = fields(tool.inputSchema);
  let running = null;
  const result = el("div", { id: "result", role: "status" });
  const cancel = el("button", { type: "button", hidden: true, onclick: () => running.abort() }, "Cancel");

  function editAsJson(event) {
    if (event.target.form.querySelector(":invalid")?.validity.customError) return event.target.form.reportValidity();
    const whole = wholeJson(form.read());
    form.node.replaceWith(whole.node);
    form = whole;
    event.target.remove();
    whole.node.focus();
  }

  async function run(event) {
    event.preventDefault();
    if (running) return;
    running = new AbortController();
    cancel.hidden = false;
    show(result, el("p", { class: "faint" }, "Running…"));
    try {
      show(result, outcome(...(await call(tool, form.read(), running.signal))));
    } catch (error) {
      const doubt = error.status === 0 ? " The call may have run." : "";
      show(result, el("p", { class: "notice bad" }, error.message + doubt));
    }
    running = null;
    cancel.hidden = true;
  }

  const asJson = el("button", { type: "button", onclick: editAsJson }, "Edit as JSON");
  const buttons = el("div", { class: "bar" }, el("button", { class: "primary" }, "Run"), cancel, asJson);
  return [
    el("div", { class: "bar" }, el("h2", { id: "tool-name", tabindex: -1 }, tool.name), el("span", { class: "tag" }, app)),
    el("p", { class: "said" }, tool.description),
    el("form", { onsubmit: run }, form.node, buttons),
    result,
    folded("Definition", tool),
  ];
}

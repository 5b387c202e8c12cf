// Strings enter the page only here, and only as text nodes or attribute values.

export const $ = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

export const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Replaces only the children that differ, so that an update spares the focus and the selection. */
export function show(parent, ...children) {
  const fresh = [...el("div", {}, ...children).childNodes];
  fresh.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (!old.isEqualNode(node)) old.replaceWith(node);
  });
  while (parent.childNodes.length > fresh.length) parent.lastChild.remove();
}

const TONES = {
  good: ["up", "ok"],
  warn: ["starting", "input_required", "tool_error", "cancelled", "rate_limited", "unknown"],
  quiet: ["idle", "unasked"],
};

export function badge(word) {
  const tone = Object.keys(TONES).find((each) => TONES[each].includes(word)) ?? "bad";
  return el("span", { class: `badge ${tone}` }, word);
}

export function duration(ms) {
  if (ms == null) return "–";
  return ms < 999.5 ? `${Number(ms.toPrecision(ms < 100 ? 2 : 3))} ms` : `${Number((ms / 1000).toPrecision(3))} s`;
}

/** Resolves to the value of the button that closed the dialog, or "" for Escape. The first choice submits. */
export function choose(title, content, choices) {
  const dialog = $("dialog");
  const [[yes, yesLabel], ...others] = Object.entries(choices);
  const dismissals = others.map(([value, label]) =>
    el("button", { type: "button", onclick: () => dialog.close(value) }, label),
  );
  const submit = (event) => {
    event.preventDefault();
    dialog.close(yes);
  };
  const buttons = el("div", { class: "bar end" }, dismissals, el("button", { class: "primary" }, yesLabel));
  dialog.replaceChildren(el("form", { onsubmit: submit }, el("h2", { id: "dialog-title" }, title), content, buttons));
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true }));
}

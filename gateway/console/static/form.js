// A form for a JSON Schema's properties. What it cannot make a plain field of is written as JSON.

import { el } from "./dom.js";
import { parseExactly } from "./door.js";

const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value);
const words = (value) => (typeof value === "string" ? value : "");

export const propertiesOf = (schema) =>
  Object.entries(isObject(schema?.properties) ? schema.properties : {}).map(([name, each]) => [
    name,
    isObject(each) ? each : {},
  ]);

/** An optional value is often written as "this, or null". */
function withoutNull(schema) {
  const choices = Array.isArray(schema.anyOf) ? schema.anyOf.filter((each) => each?.type !== "null") : [];
  const types = [schema.type].flat().filter((type) => type !== "null");
  return { ...schema, type: types.length === 1 ? types[0] : null, ...(choices.length === 1 && choices[0]) };
}

function jsonInput(tag, attributes) {
  const input = el(tag, { spellcheck: "false", ...attributes });
  input.addEventListener("input", () => {
    try {
      if (input.value.trim()) JSON.parse(input.value);
      input.setCustomValidity("");
    } catch {
      input.setCustomValidity(tag === "input" ? "Write a number." : "Write JSON.");
    }
  });
  return [input, () => (input.value.trim() ? parseExactly(input.value) : undefined)];
}

/** The control, and a function that gives its value. An empty one gives undefined. */
function control(schema, required) {
  const options = schema.type === "boolean" ? [true, false] : schema.enum;
  const placeholder = schema.default == null ? "" : words(schema.default) || JSON.stringify(schema.default);
  if (Array.isArray(options)) {
    const labels = options.map((each, index) => el("option", { value: index }, words(each) || JSON.stringify(each)));
    const select = el("select", { required }, el("option", { value: "" }, placeholder && `(${placeholder})`), labels);
    return [select, () => options[select.value]];
  }
  if (schema.type === "string") {
    const input = el("textarea", { rows: 1, placeholder, "aria-required": String(required), autocapitalize: "none" });
    return [input, () => input.value || (required ? "" : undefined)];
  }
  if (schema.type === "integer" || schema.type === "number") return jsonInput("input", { required, placeholder });
  return jsonInput("textarea", { required, placeholder: placeholder || "JSON", rows: 3, class: "code" });
}

export function fields(schema) {
  const required = Array.isArray(schema?.required) ? schema.required : [];
  const made = propertiesOf(schema).map(([name, property]) => {
    const [input, read] = control(withoutNull(property), required.includes(name));
    const caption = el("span", {}, name, required.includes(name) && el("em", { "aria-hidden": "true" }, " required"));
    const hint = words(property.description);
    return { name, read, node: el("label", {}, caption, input, hint && el("small", {}, hint)) };
  });
  const values = () => made.map(({ name, read }) => [name, read()]).filter(([, value]) => value !== undefined);
  const node = el("div", { class: "fields" }, made.map((field) => field.node));
  return { node, read: () => Object.fromEntries(values()) };
}

/** All the arguments as one JSON text, for what the fields cannot say. */
export function wholeJson(value) {
  const [input, read] = jsonInput("textarea", { required: true, rows: 6, class: "code" });
  input.value = JSON.stringify(value, null, 2);
  return { node: el("label", {}, "Arguments", input), read };
}

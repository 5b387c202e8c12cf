// The way to the door. Paths are relative, so the console also works under a proxy's prefix.

const REVISION = "2026-07-28";

export const session = { key: "", endpoint: "" };

export class Refused extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

/** As JSON.parse, but a number that a double would alter is written back as it came. */
export const parseExactly = (text) =>
  JSON.parse(text, (_, value, context) =>
    typeof value === "number" && context && String(value) !== context.source ? JSON.rawJSON(context.source) : value,
  );

export async function request(path, options = {}, parse = JSON.parse) {
  const headers = { ...options.headers, ...(session.key && { Authorization: `Bearer ${session.key}` }) };
  let response, text;
  try {
    response = await fetch(`.${path}`, { signal: AbortSignal.timeout(60_000), ...options, headers });
    text = await response.text();
  } catch (error) {
    throw new Refused(error.name === "AbortError" ? "Cancelled." : "The door does not answer.");
  }
  if (response.status === 204) return null;
  if (!response.headers.get("content-type")?.startsWith("application/json")) {
    throw new Refused(`The door does not answer (HTTP ${response.status}).`);
  }
  const body = parse(text);
  if (body.error) throw new Refused(body.error.message, response.status);
  return body;
}

/** A value as an Mcp-Name or Mcp-Param-* header carries it. */
export function wrap(text) {
  if (/^([!-~]([ -~]*[!-~])?)?$/.test(text) && !/^=\?base64\?.*\?=$/.test(text)) return text;
  return `=?base64?${btoa(Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join(""))}?=`;
}

export async function mcp(method, params = {}, { headers, signal = null, parse } = {}) {
  const _meta = {
    "io.modelcontextprotocol/protocolVersion": REVISION,
    "io.modelcontextprotocol/clientCapabilities": { elicitation: { form: {} } },
  };
  const options = {
    method: "POST",
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params: { ...params, _meta } }),
    headers: {
      "Content-Type": "application/json",
      Accept: "application/json",
      "MCP-Protocol-Version": REVISION,
      "Mcp-Method": method,
      ...headers,
    },
    signal,
  };
  return (await request(session.endpoint, options, parse)).result;
}

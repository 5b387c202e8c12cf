"""The modern rule that HTTP headers mirror parts of the body."""

import base64
import re

from .catalog import tools
from .rpc import VERSION, Failure

HEADER_MISMATCH = -32020
NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
NAMED_BY |= dict.fromkeys(("tasks/get", "tasks/update", "tasks/cancel"), "taskId")


def check_version(exchange):
    _expect("MCP-Protocol-Version", exchange.headers.get("mcp-protocol-version"), exchange.meta[VERSION])


def check_routing(exchange):
    _expect("Mcp-Method", exchange.headers.get("mcp-method"), exchange.method)
    if exchange.method in NAMED_BY:
        name = exchange.params.get(NAMED_BY[exchange.method])
        _expect("Mcp-Name", _decoded(exchange.headers, "Mcp-Name"), name)
        if exchange.method == "tools/call" and name in tools:
            _check_parameters(exchange.headers, tools[name].listing["inputSchema"], exchange.params.get("arguments"))


def _check_parameters(headers, schema, value):
    if "x-mcp-header" in schema:
        header = f"Mcp-Param-{schema['x-mcp-header']}"
        _expect(header, _decoded(headers, header), _spelled(value))
    for name, inner in schema.get("properties", {}).items():
        _check_parameters(headers, inner, value.get(name) if isinstance(value, dict) else None)


def _spelled(value):
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value).lower() if isinstance(value, int) else value


def _decoded(headers, header):
    value = headers.get(header.lower())
    if value is None:
        return None
    if not re.fullmatch(r"[\t -~]*", value):
        raise _mismatch(f"{header} has characters that need Base64")
    if wrapped := re.fullmatch(r"=\?base64\?(.*)\?=", value):
        try:
            return base64.b64decode(wrapped[1], validate=True).decode()
        except ValueError:
            raise _mismatch(f"{header} is not Base64 of UTF-8") from None
    return value


def _expect(header, sent, in_body):
    if sent != in_body:
        raise _mismatch(f"{header} is {sent!r}, but the body says {in_body!r}")


def _mismatch(message):
    return Failure(HEADER_MISMATCH, message, status=400)

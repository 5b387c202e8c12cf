"""Modern results, in the shapes that older revisions allow."""

from msgspec import Raw

from gateway.protocol import names
from gateway.protocol.calls import Fields
from gateway.protocol.jsonrpc import members, peek, raw
from gateway.runtime.recent import Recent

_MODERN_ONLY = ("resultType", "ttlMs", "cacheScope")
_OBJECT = Raw(b'"object"')

# Unions keep their joined bytes, so the same object comes by again. Holding it keeps its id from being reused.
_translated: Recent[int, tuple[Raw, Raw]] = Recent(8)


def for_legacy(method: str, fields: Fields, version: str) -> Fields:
    fields = fields.copy()
    for key in _MODERN_ONLY:
        fields.pop(key, None)
    if method == names.TOOLS.method:
        tools = fields["tools"]
        fields["tools"] = (_translated.use(id(tools)) or _translated.put(id(tools), (tools, _tools(tools))))[1]
    elif "structuredContent" in fields and memoryview(fields["structuredContent"])[0] != ord("{"):
        fields["structuredContent"] = raw({"result": fields["structuredContent"]})
    if version < "2025-06-18":
        if "content" in fields:
            fields["content"] = raw([_block(block, version) for block in peek(fields["content"], list[Raw], [])])
        if method == names.GET_PROMPT and "messages" in fields:
            messages = peek(fields["messages"], list[Fields], [])
            fields["messages"] = raw([m | {"content": _block(m.get("content", Raw()), version)} for m in messages])
    return fields


def _tools(tools: Raw) -> Raw:
    """A legacy `outputSchema` must describe an object. Any other is left out: its references could not be moved."""
    sent = peek(tools, list[Raw], [])
    kept = [_tool(tool) for tool in sent]
    return tools if kept == sent else raw(kept)


def _tool(tool: Raw) -> Raw:
    fields = members(tool)
    if "outputSchema" not in fields or members(fields.pop("outputSchema")).get("type") == _OBJECT:
        return tool
    return raw(fields)


def _block(block: Raw, version: str) -> object:
    fields = members(block)
    kind = peek(fields.get("type"), str, "")
    if kind == "resource_link":
        return {
            "type": "text",
            "text": f"Resource {peek(fields.get('name'), str, '')}: {peek(fields.get('uri'), str, '')}",
        }
    if kind == "audio" and version == "2024-11-05":
        blob = {"uri": "fleetdoor:audio", "mimeType": fields.get("mimeType"), "blob": fields.get("data")}
        return {"type": "resource", "resource": blob}
    return block or None

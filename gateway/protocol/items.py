"""What clients demand of a listed tool, prompt or resource.

One malformed item makes a client reject the whole list. So an item is mended where that has one obvious meaning, and
refused otherwise. A sound item keeps its bytes.
"""

import hashlib
from collections.abc import Iterator
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct, field

from gateway.protocol.calls import NULL, Fields, Mirror
from gateway.protocol.headers import TOKEN
from gateway.protocol.jsonrpc import decode_fields, members, nests_deeper, peek, raw
from gateway.protocol.names import PROMPTS, RESOURCES, TEMPLATES, TOOLS, Kind
from gateway.protocol.pointers import leads_somewhere

MAX_NAME = 64
MAX_DEPTH = 100  # Rust clients stop reading a message at 128 levels, and Python ones at 200
_BOOLEAN_SCHEMAS = {b"true": Raw(b"{}"), b"false": Raw(b'{"not":{}}')}
_HOLDS_DATA = frozenset({"const", "default", "enum", "examples"})
_HOLDS_SCHEMAS = frozenset({"properties", "patternProperties", "$defs", "definitions", "dependentSchemas"})


class Malformed(ValueError):
    pass


class _Icon(Struct, rename="camel"):
    src: str
    mime_type: str = ""
    sizes: list[str] = []
    theme: Literal["light", "dark"] = "light"


class _Item(Struct, rename="camel"):
    name: str
    title: str = ""
    description: str = ""
    icons: list[_Icon] = []
    meta: Fields = field(default_factory=dict, name="_meta")


class _Hints(Struct, rename="camel"):
    title: str = ""
    read_only_hint: bool = False
    destructive_hint: bool = False
    idempotent_hint: bool = False
    open_world_hint: bool = False


class _Execution(Struct, rename="camel"):
    task_support: Literal["forbidden", "optional", "required"] = "forbidden"


class _InputSchema(Struct):
    type: Literal["object"]
    properties: dict[str, Fields] = {}
    required: list[str] = []
    dialect: str = field(default="", name="$schema")


class _OutputSchema(Struct):
    properties: dict[str, Fields] = {}
    required: list[str] = []
    dialect: str = field(default="", name="$schema")


class _Tool(_Item, kw_only=True):
    input_schema: _InputSchema
    output_schema: _OutputSchema | None = None
    annotations: _Hints | None = None
    execution: _Execution | None = None


class _Argument(Struct):
    name: str
    title: str = ""
    description: str = ""
    required: bool = False


class _Prompt(_Item):
    arguments: list[_Argument] = []


class _Audience(Struct, rename="camel"):
    audience: list[Literal["user", "assistant"]] = []
    priority: float = 0
    last_modified: str = ""


class _Readable(_Item):
    mime_type: str = ""
    annotations: _Audience | None = None


class _Resource(_Readable, kw_only=True):
    uri: str
    size: float = 0


class _Template(_Readable, kw_only=True):
    uri_template: str


_SHAPES = {TOOLS: _Tool, PROMPTS: _Prompt, RESOURCES: _Resource, TEMPLATES: _Template}


def mend(kind: Kind, item: Raw) -> tuple[Raw, Fields]:
    """The item as clients accept it, and its members. Raises `Malformed`, or a decoding error."""
    if nests_deeper(bytes(item), MAX_DEPTH):
        raise Malformed(f"it nests deeper than {MAX_DEPTH} levels")
    sent = decode_fields(item)
    fields = _without_nulls(sent)
    for name in fields.keys() & {"annotations", "execution"}:
        fields[name] = _mended_object(fields[name])
    for name in fields.keys() & {"icons", "arguments"}:
        fields[name] = _mended_array(fields[name])
    for name in fields.keys() & ({"inputSchema", "outputSchema"} if kind is TOOLS else set()):
        fields[name] = _mended_schema(fields[name], name)
    item = item if fields == sent else raw(fields)
    msgspec.json.decode(item, type=_SHAPES[kind])
    if fields[kind.key] == Raw(b'""'):
        raise Malformed(f"its {kind.key} is empty")
    if kind is TOOLS and "outputSchema" in fields:
        _check_references(fields["outputSchema"])
    return item, fields


def _without_nulls(fields: Fields) -> Fields:
    return {name: value for name, value in fields.items() if value != NULL}


def _mended_object(value: Raw) -> Raw:
    sent = members(value)
    kept = _without_nulls(sent)
    return value if len(kept) == len(sent) else raw(kept)


def _mended_array(value: Raw) -> Raw:
    sent = peek(value, list[Raw], [])
    mended = [_mended_object(element) for element in sent]
    return value if mended == sent else raw(mended)


def _mended_schema(value: Raw, name: str) -> Raw:
    try:
        sent = decode_fields(value)
    except msgspec.ValidationError:
        raise Malformed(f"its {name} is not an object") from None
    # `null` has a meaning under `default` and `const`, and none under the keywords that clients read.
    schema = {k: v for k, v in sent.items() if v != NULL or k not in ("type", "properties", "required", "$schema")}
    if "type" not in schema and (name == "inputSchema" or "properties" in schema):
        schema["type"] = Raw(b'"object"')
    properties = members(schema.get("properties"))
    spelled = {
        key: _BOOLEAN_SCHEMAS.get(bytes(part), part) if len(part) < 6 else part for key, part in properties.items()
    }
    if spelled != properties:
        schema["properties"] = raw(spelled)
    return value if schema == sent else raw(schema)


def _subschemas(node: object, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], dict[str, Any]]]:
    if isinstance(node, list):
        for index, child in enumerate(node):
            yield from _subschemas(child, (*path, str(index)))
    elif isinstance(node, dict):
        yield path, node
        for keyword, child in node.items():
            if keyword in _HOLDS_SCHEMAS and isinstance(child, dict):
                for name, schema in child.items():
                    yield from _subschemas(schema, (*path, keyword, name))
            elif keyword not in _HOLDS_DATA:
                yield from _subschemas(child, (*path, keyword))


# Numbers are of no interest here, and one beyond a float's range must not fail the tool.
_decode_schema = msgspec.json.Decoder(float_hook=str).decode


def _check_references(schema: Raw) -> None:
    """The TypeScript 1.x client compiles each `outputSchema`, and fails the list on a reference that leads nowhere."""
    if b"$ref" not in bytes(schema):
        return
    root = _decode_schema(schema)
    nodes = [node for _, node in _subschemas(root)]
    if any("$id" in node for node in nodes[1:]):
        return  # references then count from other bases, which only a full resolver can follow
    anchors = {node.get(key) for node in nodes for key in ("$anchor", "$dynamicAnchor") if type(node.get(key)) is str}
    for reference in (node["$ref"] for node in nodes if isinstance(node.get("$ref"), str)):
        base, _, fragment = reference.partition("#")
        if base.startswith(("http://json-schema.org/", "https://json-schema.org/")):
            continue
        if base not in ("", root.get("$id")) or not (fragment in anchors or leads_somewhere(root, fragment)):
            raise Malformed(f"its outputSchema refers to {reference[:200]!r}, which it does not contain")


def mirrors_of(input_schema: Raw) -> tuple[Mirror, ...]:
    """The `x-mcp-header` annotations of a tool. Raises `Malformed` where the specification has clients drop it."""
    if b"x-mcp-header" not in bytes(input_schema):
        return ()
    found: dict[str, Mirror] = {}
    for path, node in _subschemas(_decode_schema(input_schema)):
        if "x-mcp-header" not in node:
            continue
        header, types = node["x-mcp-header"], node.get("type")
        if not (isinstance(header, str) and TOKEN.fullmatch(header)) or header.lower() in found:
            raise Malformed("an x-mcp-header is not a header name, or is used twice")
        if not path or len(path) % 2 or set(path[::2]) != {"properties"}:
            raise Malformed(f"x-mcp-header {header} is not on a plain property")
        if any(t not in ("string", "integer", "boolean", "null") for t in (types if type(types) is list else [types])):
            raise Malformed(f"x-mcp-header {header} is not on a string, integer or boolean")
        found[header.lower()] = Mirror(b"Mcp-Param-" + header.encode(), path[1::2])
    return tuple(found.values())


def with_tail(name: str, identity: str, longest: int = MAX_NAME) -> str:
    """The name, cut to fit, with a tail that stays the same for one identity."""
    return f"{name[: longest - 9]}_{hashlib.sha256(identity.encode()).hexdigest()[:8]}"


def prefixed(prefix: str, name: str) -> str:
    """Model vendors refuse long names, so one that the prefix makes too long is cut."""
    full = prefix + name
    return with_tail(full, full) if prefix and len(full) > MAX_NAME else full

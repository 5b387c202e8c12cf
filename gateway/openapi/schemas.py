"""OpenAPI's schemas as JSON Schema 2020-12."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec import Raw

from gateway.openapi.reading import Document, Json, Unfit, array, steps, table, text
from gateway.protocol.jsonrpc import encode

MAX_INPUT = 1 << 20

_INLINE_SIZE = 4096
_INLINE_CHAIN = 16
_INLINE_TOTAL = 16 << 20
_ONE = {"items", "additionalItems", "unevaluatedItems", "contains", "not", "if", "then", "else", "contentSchema"}
_ONE |= {"additionalProperties", "unevaluatedProperties", "propertyNames"}
_SEVERAL = {"allOf", "anyOf", "oneOf", "prefixItems"}
_NAMED = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_NOTES = {"title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"}
# They mean nothing in a tool, or would point at parts of the document that the tool does not carry.
_LEFT_OUT = {"discriminator", "xml", "externalDocs", "$id", "$schema", "$anchor", "$defs", "definitions"}


def with_children(schema: Json, convert: Callable[[Any], Any]) -> Json:
    """A copy with each schema directly inside it converted. Examples and defaults are data, and stay."""
    copy = dict(schema)
    for key, value in schema.items():
        if key in _ONE:
            copy[key] = convert(value)
        elif key in _SEVERAL:
            copy[key] = [convert(child) for child in array(value)]
        elif key in _NAMED:
            copy[key] = {name: convert(child) for name, child in table(value).items()}
    return copy


def modernised(schema: Json) -> Json:
    """One schema with 3.0's own keywords in 3.1's spelling."""
    schema = {key: value for key, value in schema.items() if value is not None or key in ("default", "const")}
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)
    if "example" in schema:
        schema.setdefault("examples", [schema.pop("example")])
    for key in ("required", "examples"):  # often written on a property as on a parameter
        if not isinstance(schema.get(key, []), list):
            del schema[key]
    if schema.pop("nullable", False) is not True:
        return schema
    if "type" not in schema or not schema.keys().isdisjoint(("$ref", "allOf", "anyOf", "oneOf")):
        notes = {key: schema.pop(key) for key in list(schema) if key in _NOTES}
        return {"anyOf": [schema, {"type": "null"}], **notes} if schema else notes
    types = array(schema["type"]) or [schema["type"]]
    schema["type"] = types if "null" in types else [*types, "null"]
    if "enum" in schema and None not in array(schema["enum"]):
        schema["enum"] = [*array(schema["enum"]), None]
    return schema


class _Target(NamedTuple):
    """What a reference leads to, converted."""

    schema: Json
    json: Raw
    needs: dict[str, None]  # the references that are left in it


class Inputs:
    """Makes tools' input schemas from one document.

    Many clients follow references badly, so one is written out unless it is recursive or large.
    """

    def __init__(self, document: Document) -> None:
        self._document = document
        self._targets: dict[str, _Target | str] = {}  # or why there is none
        self._open: set[str] = set()
        self._recursive: set[str] = set()
        self._names: dict[str, str] = {}
        self._uses: dict[str, int] = {}
        self._inlined = 0

    def of(self, properties: Json, notes: dict[str, Json], required: list[str]) -> Json:
        """Raises `Unfit`."""
        needs: dict[str, None] = {}
        converted = {name: _spelled(self._convert(part, needs)) | notes[name] for name, part in properties.items()}
        schema: Json = {"type": "object", "properties": converted, "additionalProperties": False}
        if required:
            schema["required"] = required
        size, pending = 0, list(needs)
        for reference in pending:
            target = self._target(reference)
            schema.setdefault("$defs", {})[self._name(reference)] = target.json
            pending += [further for further in target.needs if further not in needs]
            needs |= target.needs
            if (size := size + len(target.json)) > MAX_INPUT:
                raise Unfit(f"its input schema is over the limit of {MAX_INPUT >> 20} MiB")
        return schema

    def _convert(self, node: object, needs: dict[str, None]) -> Json | bool:
        if isinstance(node, bool):
            return node
        if not isinstance(node, dict | None):
            raise Unfit("one of its schemas is not an object")
        kept = {key: value for key, value in table(node).items() if key not in _LEFT_OUT and key[:2] != "x-"}
        schema = with_children(modernised(self._writable(kept)), lambda child: self._convert(child, needs))
        if "$dynamicRef" in schema:
            raise Unfit("one of its schemas uses $dynamicRef")
        if "$ref" not in schema:
            return schema
        target = self._referred(text(schema.pop("$ref")), needs)
        if schema.keys() <= _NOTES:
            return target | schema
        return schema | {"allOf": [target, *schema.get("allOf", ())]}

    def _writable(self, schema: Json) -> Json:
        """A property that is `readOnly` belongs to responses alone, even where it is required."""
        properties = table(schema.get("properties"))
        fixed = {name for name, part in properties.items() if self._is_read_only(table(part))}
        if not fixed:
            return schema
        schema["properties"] = {name: part for name, part in properties.items() if name not in fixed}
        schema["required"] = [name for name in array(schema.get("required")) if text(name) not in fixed]
        return schema

    def _is_read_only(self, schema: Json) -> bool:
        if "$ref" in schema and "readOnly" not in schema:
            schema = table(self._document.at(text(schema["$ref"])))
        return schema.get("readOnly") is True

    def _referred(self, reference: str, needs: dict[str, None]) -> Json:
        if reference in self._open:
            self._recursive.add(reference)
        elif len(self._open) < _INLINE_CHAIN and self._inlined < _INLINE_TOTAL:
            target = self._target(reference)
            if reference not in self._recursive and len(target.json) <= _INLINE_SIZE:
                self._inlined += len(target.json)
                needs.update(target.needs)
                return target.schema
        needs[reference] = None
        return {"$ref": f"#/$defs/{self._name(reference)}"}

    def _target(self, reference: str) -> _Target:
        if reference not in self._targets:
            needs: dict[str, None] = {}
            self._open.add(reference)
            try:
                node = self._document.at(reference)
                if isinstance(node, dict) and "$ref" in node:
                    self._document.resolved(node, "a schema")  # a validator would follow a ring of them for ever
                schema = _spelled(self._convert(node, needs))
                self._targets[reference] = _Target(schema, Raw(encode(schema)), needs)
            except Unfit as error:
                self._targets[reference] = str(error)
            finally:
                self._open.remove(reference)
        target = self._targets[reference]
        if isinstance(target, str):
            raise Unfit(target)
        return target

    def _name(self, reference: str) -> str:
        if reference not in self._names:
            stem = re.sub(r"[^A-Za-z0-9_-]", "_", steps(reference)[-1])
            uses = self._uses[stem] = self._uses.get(stem, 0) + 1
            self._names[reference] = stem if uses == 1 else f"{stem}.{uses}"
        return self._names[reference]


def _spelled(schema: Json | bool) -> Json:
    return schema if isinstance(schema, dict) else {} if schema else {"not": {}}

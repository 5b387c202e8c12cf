"""Loosens a JSON Schema so that a value which passed it still passes with tokens in it.

Loosening a subschema must never make the whole stricter, so the keywords that turn a pass into a failure
(`not`, `if`, `oneOf`, `maxContains`) are dropped or weakened too.
"""

import re
from collections.abc import Collection
from typing import Any

import msgspec

from gateway.protocol.pointers import leads_somewhere

_ONE = {"items", "additionalItems", "contains", "additionalProperties", "propertyNames"}
_MANY = {"items", "prefixItems", "allOf", "anyOf", "oneOf"}
_DEFINITIONS = {"$defs", "definitions"}
_BY_NAME = {"properties", "dependentSchemas", "dependencies"} | _DEFINITIONS
_DROPPED = (
    {"format", "pattern", "minLength", "maxLength", "contentEncoding", "contentMediaType", "contentSchema"}
    | {"not", "if", "then", "else", "maxContains", "discriminator"}
    | {"patternProperties", "unevaluatedProperties", "unevaluatedItems"}
)
_FORMATS_WITHOUT_PII = ("date", "time", "date-time", "duration", "uuid", "ipv4", "ipv6", "int32", "int64", "double")
_BARE_TYPES = ("number", "integer", "boolean")
_MAY_BE_PII = re.compile(r"@|%40|(?:\d\D{0,2}){7}|(?i:pii_)")
_NAMES_A_NUMBER = re.compile(r"(?i)ssn|social.?security|phone|mobile|card|^(?:pan|tel|fax|cell)$")

_decode = msgspec.json.Decoder(float_hook=lambda written: msgspec.Raw(written.encode())).decode


def relax(schema: bytes | msgspec.Raw) -> bytes | None:
    """For an outputSchema, where any scalar may have become a token. None if nothing needs to change."""
    return _relaxed(schema, (), anywhere=True)


def relax_input(schema: bytes | msgspec.Raw, fields: Collection[str] = ()) -> bytes | None:
    """For an inputSchema. It guides a model, so types, enums and date formats stay, except in fields of PII."""
    return _relaxed(schema, fields, anywhere=False)


def _relaxed(schema: bytes | msgspec.Raw, fields: Collection[str], *, anywhere: bool) -> bytes | None:
    try:
        original = _decode(schema)
        walk = _Loosening(fields, definitions_hold_pii=anywhere)
        loose = walk.loosen(original, anywhere)
        if walk.refers_from_pii and not anywhere:
            walk = _Loosening(fields, definitions_hold_pii=True)
            loose = walk.loosen(original, anywhere)
        for referrer in walk.referrers:
            if _was_dropped(referrer["$ref"], original, loose, walk.anchors):
                del referrer["$ref"]
        return None if loose == original else msgspec.json.encode(loose)
    except (RecursionError, msgspec.DecodeError, UnicodeError):
        return b'{"type":"object"}'  # too deep or too odd to read: accept whatever the tool returns


class _Loosening:
    def __init__(self, fields: Collection[str], *, definitions_hold_pii: bool) -> None:
        self._fields = fields
        self._definitions_hold_pii = definitions_hold_pii
        self.referrers: list[dict[str, Any]] = []
        self.anchors: list[object] = []
        self.refers_from_pii = False

    def loosen(self, schema: Any, pii: bool) -> Any:
        """With pii set, a scalar of any type may be a token here and below; without, only free text may hold one."""
        if not isinstance(schema, dict):
            return schema
        loose = {
            keyword: self._loosen_under(keyword, value, pii)
            for keyword, value in schema.items()
            if keyword not in _DROPPED or (keyword == "format" and not pii and value in _FORMATS_WITHOUT_PII)
        }
        if pii:
            _admit_tokens(loose)
        _admit_token_keys(schema, loose)
        if "oneOf" in loose:
            choices = {"anyOf": loose.pop("oneOf")}
            if "anyOf" not in loose:
                loose |= choices
            elif isinstance(others := loose.get("allOf", []), list):
                loose["allOf"] = [*others, choices]
        if isinstance(loose.get("$ref"), str):
            self.referrers.append(loose)
            self.refers_from_pii |= pii
        self.anchors += loose.get("$anchor"), loose.get("$dynamicAnchor"), loose.get("$id")
        return loose

    def _loosen_under(self, keyword: str, value: Any, pii: bool) -> Any:
        if keyword in _MANY and isinstance(value, list):
            return [self.loosen(each, pii) for each in value]
        if keyword in _BY_NAME and isinstance(value, dict):
            return {name: self.loosen(each, pii or self._holds_pii(keyword, name)) for name, each in value.items()}
        return self.loosen(value, pii) if keyword in _ONE else value

    def _holds_pii(self, keyword: str, name: str) -> bool:
        if keyword in _DEFINITIONS:
            return self._definitions_hold_pii
        return name in self._fields or _NAMES_A_NUMBER.search(name) is not None


def _admit_tokens(loose: dict[str, Any]) -> None:
    loose.pop("enum", None)
    loose.pop("const", None)
    types = loose["type"] if isinstance(loose.get("type"), list) else [loose.get("type")]
    if "string" not in types and any(each in _BARE_TYPES for each in types):
        loose["type"] = [*types, "string"]
        loose["pattern"] = r"^\[PII_"


def _admit_token_keys(schema: dict[str, Any], loose: dict[str, Any]) -> None:
    """A key that became a token no longer has its name, nor matches its pattern."""
    declared = schema.get("properties")
    if "patternProperties" in schema or (isinstance(declared, dict) and any(map(_MAY_BE_PII.search, declared))):
        loose.pop("additionalProperties", None)
    if isinstance(loose.get("required"), list):
        loose["required"] = [name for name in loose["required"] if not _MAY_BE_PII.search(str(name))]


def _was_dropped(reference: str, original: Any, loose: Any, anchors: list[object]) -> bool:
    if reference.startswith("#/"):
        return leads_somewhere(original, reference[1:]) and not leads_somewhere(loose, reference[1:])
    return reference.startswith("#") and reference != "#" and reference not in anchors and reference[1:] not in anchors

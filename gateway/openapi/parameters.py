"""The parameters that apply to an operation."""

from gateway.openapi.paths import Template
from gateway.openapi.reading import Document, Json, Unfit, array, text
from gateway.openapi.trust import spelling
from gateway.protocol.headers import TOKEN

Key = tuple[str, str]

_IGNORED = {("header", name) for name in ("accept", "content-type", "authorization")}  # as the specification says


def key_of(parameter: Json) -> Key:
    place, name = text(parameter.get("in")), text(parameter.get("name"))
    return place, spelling(name) if place == "header" else name


def declared_parameters(document: Document, template: Template, item: Json, operation: Json) -> dict[Key, Json]:
    """The operation's own replace its path's. A variable of the path that nobody declared is a string."""
    declared: dict[Key, Json] = {
        ("path", name): {"in": "path", "name": name, "schema": {"type": "string"}} for name in template.variables
    }
    for entry in [*array(item.get("parameters")), *array(operation.get("parameters"))]:
        parameter = document.resolved(entry, "a parameter")
        place, name = key = key_of(parameter)
        named = TOKEN.fullmatch(name) if place == "header" else name
        if not named or place not in ("path", "query", "header", "cookie"):
            raise Unfit(f"the parameter {name[:100]!r} has no usable name or place")
        if key not in _IGNORED and (place != "path" or key in declared):
            declared[key] = parameter
    return declared

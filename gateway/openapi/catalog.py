"""A document's operations as tools."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import parse_qsl

from msgspec import Raw

from gateway.openapi.bodies import FORM, MULTIPART, Body, is_json
from gateway.openapi.names import tidy, tool_names
from gateway.openapi.parameters import declared_parameters, key_of
from gateway.openapi.paths import Template
from gateway.openapi.reading import VERBS, Document, Json, Unfit, array, table, text
from gateway.openapi.requests import BODY, STYLES, Operation, Parameter
from gateway.openapi.schemas import MAX_INPUT, Inputs
from gateway.openapi.servers import Place, place_of, server_urls
from gateway.openapi.trust import is_reserved, spelling
from gateway.protocol.items import MAX_NAME, with_tail
from gateway.protocol.jsonrpc import MAX_MESSAGE, raw

MAX_OPERATIONS = 20_000
_READS = {"readOnlyHint": True}
_HINTS = {"get": _READS, "head": _READS, "options": _READS, "query": _READS}
_HINTS |= {"put": {"idempotentHint": True}, "delete": {"idempotentHint": True, "destructiveHint": True}}


class _Found(NamedTuple):
    verb: str
    path: str
    item: Json
    operation: object


class Catalog:
    def __init__(self, document: Document, base: Place, supplied: frozenset[str]) -> None:
        """`supplied` names the headers that the door sets for this app. Raises `Unfit`."""
        self.base = base
        self.operations: dict[str, Operation] = {}
        self.withheld: list[tuple[str, str]] = []
        self._document = document
        self._inputs = Inputs(document)
        self._fixed = {("header", spelling(name)) for name in supplied}
        self._fixed |= {("query", name) for name, _ in parse_qsl(base.query, keep_blank_values=True)}
        self._keys = set(self._api_keys())
        self._templates: dict[str, list[Template]] = {verb: [] for verb in VERBS}
        found, tools, size = list(self._find()), [], 0
        if len(found) > MAX_OPERATIONS:
            raise Unfit(f"it has more than {MAX_OPERATIONS} operations")
        ids = {f"{each.verb} {each.path}": text(table(each.operation).get("operationId")) for each in found}
        for name, each in zip(tool_names(ids), found, strict=True):
            try:
                tools.append(self._tool(name, each))
                size += len(tools[-1])
            except Unfit as error:
                self.withheld.append((name, f"{each.verb.upper()} {each.path[:200]}: {error}"))
            except RecursionError:
                self.withheld.append((name, f"{each.verb.upper()} {each.path[:200]}: it nests too deeply"))
            if size > MAX_MESSAGE:
                raise Unfit(f"its tools are over the limit of {MAX_MESSAGE >> 20} MiB")
        self.tools = raw(tools)

    def _api_keys(self) -> Iterator[tuple[str, str]]:
        for scheme in table(table(self._document.root.get("components")).get("securitySchemes")).values():
            if table(scheme).get("type") == "apiKey":
                yield key_of(scheme)

    def _find(self) -> Iterator[_Found]:
        for path, item in self._document.paths.items():
            try:
                item = self._document.resolved(item or {}, "its entry")
            except Unfit as error:
                self.withheld.append((tidy(path)[:MAX_NAME], f"{path[:200]}: {error}"))
                continue
            yield from (_Found(verb, path, item, item[verb]) for verb in item if verb in VERBS)

    def _tool(self, name: str, found: _Found) -> Raw:
        verb, path, item, _ = found
        operation = self._document.resolved(found.operation, "it")
        template = Template(self._base_path(operation.get("servers") or item.get("servers")), path)
        self._templates[verb].append(template)  # even if it is withheld, no other tool may reach it
        if verb == "trace":
            raise Unfit("TRACE would show the caller the door's credentials")
        properties: Json = {}
        notes: dict[str, Json] = {}
        parameters, body = [], None
        for declared in self._parameters(template, item, operation):
            parameter, schema = _parameter(declared, {*properties, *([BODY] if "requestBody" in operation else [])})
            parameters.append(parameter)
            properties[parameter.argument], notes[parameter.argument] = schema, _notes(declared)
        if "requestBody" in operation:
            declared = self._document.resolved(operation["requestBody"], "its requestBody")
            body, properties[BODY] = self._body(declared)
            notes[BODY] = _notes(declared)
        required = [each.argument for each in parameters if each.required] + ([BODY] if body and body.required else [])
        tool: Json = {"name": name} | ({"title": title} if (title := text(operation.get("summary"))) else {})
        tool["description"] = _description(found, operation)
        tool["inputSchema"] = self._inputs.of(properties, notes, required)
        json = raw(tool | {"annotations": _HINTS.get(verb, {"readOnlyHint": False})})
        if len(json) > MAX_INPUT:
            raise Unfit(f"its tool is over the limit of {MAX_INPUT >> 20} MiB")
        closed = frozenset(key for place, key in self._fixed | self._keys if place == "query")
        self.operations[name] = Operation(
            verb.upper().encode(), template, self._templates[verb], parameters, body, self.base.query, closed
        )
        return json

    def _base_path(self, servers: object) -> str:
        urls = server_urls(servers)
        if not urls or not set(urls).isdisjoint(server_urls(self._document.root.get("servers"))):
            return self.base.path
        for url in urls:
            if (place := place_of(url, self.base.origin)) and place.origin == self.base.origin:
                return place.path.rstrip("/")
        raise Unfit("it has a server of its own, on another origin")

    def _parameters(self, template: Template, item: Json, operation: Json) -> Iterator[Json]:
        """Those that a caller may set."""
        for key, parameter in declared_parameters(self._document, template, item, operation).items():
            place, name = key
            if place == "cookie":
                key = ("header", "cookie")
            if key in self._fixed:
                continue
            if key in self._keys or (key[0] == "header" and is_reserved(key[1])):
                if parameter.get("required") is True:
                    setting = "base_url" if place == "query" else "headers"
                    raise Unfit(f"it needs the {place} parameter {name[:100]}, which no caller may set; see {setting}")
            else:
                yield parameter

    def _body(self, declared: Json) -> tuple[Body, object]:
        content = {_media(name): table(entry) for name, entry in table(declared.get("content")).items()}
        ranks = (lambda name: name == "application/json", is_json, FORM.__eq__, MULTIPART.__eq__, _is_text)
        media = next((name for fits in ranks for name in content if name and fits(name)), None)
        if media is None:
            raise Unfit(f"its body is {', '.join(content)[:200] or 'of no type'}, not JSON, a form or text")
        schema, required = content[media].get("schema"), declared.get("required") is True
        if is_json(media):
            return Body(media, required), schema
        if media not in (FORM, MULTIPART):
            return Body(media, required), {"type": "string", "contentMediaType": media}
        styles = {name: _style(table(rule), "query") for name, rule in table(content[media].get("encoding")).items()}
        fields = table(self._document.resolved(schema or {}, "its body's schema").get("properties"))
        files = frozenset(name for name, field in fields.items() if _is_file(table(field)))
        return Body(media, required, styles, files), schema


def _media(name: str) -> str:
    media = name.partition(";")[0].strip().lower()
    if media in ("*/*", "application/*", "application/*+json"):
        return "application/json"
    return media if re.fullmatch(r"[a-z0-9.+_-]+/[a-z0-9.+_-]+", media) else ""


def _is_text(media: str) -> bool:
    return media.startswith("text/") or media.endswith(("xml", "yaml", "ndjson"))


def _is_file(schema: Json) -> bool:
    parts = [schema, *map(table, array(schema.get("anyOf")))]
    parts += [table(part.get("items")) for part in parts]
    return any(part.get("format") == "binary" or "contentMediaType" in part for part in parts)


def _style(declared: Json, place: str) -> tuple[str, bool]:
    style = text(declared.get("style")) or STYLES[place][0]
    if style not in STYLES[place]:
        raise Unfit(f"a {place} parameter cannot have the style {style[:100]}")
    return style, declared.get("explode", style == "form") is True


def _parameter(declared: Json, taken: set[str]) -> tuple[Parameter, object]:
    place, name = declared["in"], text(declared["name"])
    # Model vendors refuse a whole list for one argument named like `page[size]` or `$top`.
    argument = re.sub(r"[^A-Za-z0-9_.-]+", "_", name).strip("_") if re.search(r"[^\w.-]", name, re.ASCII) else name
    if argument in taken or not argument:
        argument = f"{argument}_{place}"
    if argument in taken or len(argument) > MAX_NAME:
        argument = with_tail(argument, f"{place} {name}")
    media, content = next(iter(table(declared.get("content")).items()), ("", declared))
    style, explode = ("json", False) if is_json(_media(media)) else _style(declared, place)
    required = place == "path" or declared.get("required") is True
    return Parameter(argument, name, place, style, explode, required), table(content).get("schema")


def _notes(declared: Json) -> Json:
    notes: Json = {"deprecated": True} if declared.get("deprecated") is True else {}
    return notes | ({"description": words} if (words := text(declared.get("description"))) else {})


def _description(found: _Found, operation: Json) -> str:
    parts = [text(operation.get(key) or found.item.get(key)).strip() for key in ("summary", "description")]
    words = "\n\n".join(dict.fromkeys(filter(None, parts))) or f"{found.verb.upper()} {found.path}"
    return f"Deprecated. {words}" if operation.get("deprecated") is True else words

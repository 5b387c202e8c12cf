"""Several apps' documents as one, in OpenAPI 3.1.

An app's `Strand` is the part of its document that its prefix reaches. Its schemas and operation ids all start with
the app's name, so none can clash, and none changes when another app comes or goes.
"""

import re
from typing import NamedTuple

from msgspec import Raw

from gateway import __version__
from gateway.openapi.names import tidy
from gateway.openapi.parameters import declared_parameters
from gateway.openapi.paths import Template, is_under
from gateway.openapi.reading import MAX_DOCUMENT, VERBS, Document, Json, Unfit, array, steps, table, text
from gateway.openapi.schemas import modernised, with_children
from gateway.openapi.trust import ABOUT_CONTENT, spelling
from gateway.protocol.items import with_tail
from gateway.protocol.jsonrpc import raw
from gateway.protocol.reports import Absent, Withheld

_SCHEMAS = "#/components/schemas/"
_WORDS = ("summary", "description")
_FLAGS = ("required", "deprecated", "explode", "allowReserved")
_STATUS = re.compile(r"default|[1-5](?:[0-9]{2}|XX)")


class Mount(NamedTuple):
    """Where an app stands behind the door."""

    app: str
    prefix: str
    forwarded: frozenset[str]  # the caller's headers that the config lets through
    supplied: frozenset[str]  # those that the door sets


class Strand:
    def __init__(self, document: Document, base: str, mount: Mount) -> None:
        """`base` is the path that the document's own paths follow. Raises `Unfit`."""
        self.synopsis = text(table(document.root.get("info")).get("x-synopsis"))
        self.paths: dict[str, dict[str, Raw]] = {}
        self.schemas: dict[str, Raw] = {}
        self.withheld: list[Withheld] = []
        weaver, size = _Weaver(document, mount), 0
        for path, entry in document.paths.items():
            full = base + path
            try:
                if not is_under(mount.prefix, full):
                    raise Unfit(f"it is not under {mount.prefix}")
                item, template = document.resolved(entry or {}, "its entry"), Template(base, path)
            except Unfit as error:
                self.withheld.append(Withheld(mount.app, full, str(error)))
                continue
            for verb in [verb for verb in item if verb in VERBS]:
                try:
                    operation, schemas = weaver.operation(verb, full, template, item)
                except Unfit as error:
                    self.withheld.append(Withheld(mount.app, f"{verb.upper()} {full}", str(error)))
                    continue
                self.paths.setdefault(full, {})[verb] = operation
                self.schemas |= schemas
                if (size := size + len(operation)) > MAX_DOCUMENT:
                    raise Unfit(f"its operations, written out, are over the limit of {MAX_DOCUMENT >> 20} MiB")


class _Weaver:
    """Copies what the door's callers need. Servers, security, links and callbacks belong to the app's own address."""

    def __init__(self, document: Document, mount: Mount) -> None:
        self._document = document
        self._mount = mount
        self._passing = ABOUT_CONTENT | set(map(spelling, mount.forwarded))
        self._supplied = set(map(spelling, mount.supplied))
        self._label = mount.app if tidy(mount.app) == mount.app else with_tail(tidy(mount.app), mount.app)
        self._ids: set[str] = set()
        self._copied: set[str] = set()
        self._needs: dict[str, None] = {}

    def operation(self, verb: str, path: str, template: Template, item: Json) -> tuple[Raw, dict[str, Raw]]:
        """It, and the schemas that it is the first to need."""
        if verb in ("trace", "query"):
            raise Unfit("TRACE is not passed on" if verb == "trace" else "OpenAPI 3.1 has no QUERY")
        source, self._needs = self._document.resolved(item[verb], "it"), {}
        name = f"{self._label}.{text(source.get('operationId')) or tidy(f'{verb} {path}')}"
        name = with_tail(name, f"{name} {verb} {path}") if name in self._ids else name
        self._ids.add(name)
        copy: Json = {"tags": [self._mount.app], "operationId": name} | _words(item | source)
        if source.get("deprecated") is True:
            copy["deprecated"] = True
        if parameters := self._parameters(template, item, source):
            copy["parameters"] = parameters
        if "requestBody" in source:
            body = self._document.resolved(source["requestBody"], "its requestBody")
            copy["requestBody"] = {"content": self._content(body), "required": body.get("required") is True}
            copy["requestBody"] |= _words(body, ("description",))
        given = table(source.get("responses")).items()
        if responses := {status: self._response(each) for status, each in given if _STATUS.fullmatch(status)}:
            copy["responses"] = responses
        return raw(copy), self._needed()

    def _needed(self) -> dict[str, Raw]:
        found: dict[str, Raw] = {}
        while self._needs:
            reference, _ = self._needs.popitem()
            if (name := self._name(reference)) not in self._copied and name not in found:
                node = self._document.at(reference)
                if isinstance(node, dict) and "$ref" in node:
                    self._document.resolved(node, "a schema")  # refuses a ring of references
                found[name] = raw(self._schema(node))
        self._copied.update(found)
        return found

    def _parameters(self, template: Template, item: Json, source: Json) -> list[Json]:
        copies = []
        for (place, name), declared in declared_parameters(self._document, template, item, source).items():
            header = {"header": name, "cookie": "cookie"}.get(place)
            if header is None or (header in self._passing and header not in self._supplied):
                copy = {"name": text(declared["name"]), "in": place} | self._value(declared)
                copies.append(copy | {"required": True} if place == "path" else copy)
            elif declared.get("required") is True and header not in self._supplied:
                raise Unfit(f"it needs the {place} {name[:100]}, which does not pass; see forward_headers and headers")
        return copies

    def _value(self, declared: Json) -> Json:
        """What a parameter and a response's header have in common."""
        copy = _words(declared, ("description",))
        if declared.get("content"):
            copy |= {"content": self._content(declared)}
            return copy | {key: True for key in ("required", "deprecated") if declared.get(key) is True}
        flags = _FLAGS if declared.get("in") == "query" else _FLAGS[:-1]
        copy |= {key: declared[key] for key in flags if isinstance(declared.get(key), bool)}
        return copy | _words(declared, ("style",)) | self._example(declared)

    def _example(self, source: Json) -> Json:
        """A schema, and the examples beside it."""
        copy: Json = {"schema": self._schema(source.get("schema"))}
        if "example" in source:
            return copy | {"example": source["example"]}
        for name, entry in table(source.get("examples")).items():
            example = self._document.resolved(entry, "an example")
            copy.setdefault("examples", {})[name] = _words(example) | {"value": example.get("value")}
        return copy

    def _content(self, source: Json) -> Json:
        content = {}
        for media, entry in table(source.get("content")).items():
            content[media] = self._example(table(entry))
            for field, rule in table(table(entry).get("encoding")).items():
                kept = {key: value for key, value in table(rule).items() if key in ("contentType", "style", "explode")}
                content[media].setdefault("encoding", {})[field] = kept
        return content

    def _response(self, entry: object) -> Json:
        source = self._document.resolved(entry, "a response")
        copy: Json = {"description": text(source.get("description"))}
        for name, header in table(source.get("headers")).items():
            copy.setdefault("headers", {})[name] = self._value(self._document.resolved(header, "a header"))
        return copy | ({"content": content} if (content := self._content(source)) else {})

    def _schema(self, node: object) -> Json | bool:
        if isinstance(node, bool):
            return node
        if not isinstance(node, dict | None):
            raise Unfit("one of its schemas is not an object")
        source = {key: value for key, value in table(node).items() if key not in ("$id", "$schema", "$anchor")}
        source = modernised(source)
        schema = with_children(source, self._schema)
        if "discriminator" in source:
            schema["discriminator"] = self._discriminator(source)
        if "$ref" in schema:
            schema["$ref"] = self._refer(text(schema["$ref"]))
        return schema

    def _discriminator(self, schema: Json) -> Json:
        """Without a mapping its values are the schemas' names, which are about to change."""
        source = table(schema["discriminator"])
        targets = {value: text(target) for value, target in table(source.get("mapping")).items()}
        targets = {value: target if "/" in target else _SCHEMAS + target for value, target in targets.items()}
        for choice in [*array(schema.get("oneOf")), *array(schema.get("anyOf"))]:
            if (reference := text(table(choice).get("$ref"))) and reference not in targets.values():
                targets.setdefault(steps(reference)[-1], reference)
        mapping = {value: self._refer(target) for value, target in targets.items()}
        return {"propertyName": text(source.get("propertyName"))} | ({"mapping": mapping} if mapping else {})

    def _refer(self, reference: str) -> str:
        self._needs[reference] = None
        return _SCHEMAS + self._name(reference)

    def _name(self, reference: str) -> str:
        *place, name = steps(reference)
        if place != ["components", "schemas"] or not re.fullmatch(r"[A-Za-z0-9._-]+", name):
            name = with_tail(tidy(name), reference)
        return f"{self._label}.{name}"


def _words(source: Json, keys: tuple[str, ...] = _WORDS) -> Json:
    return {key: words for key in keys if (words := text(source.get(key)))}


def weave(strands: dict[str, Strand], synopses: dict[str, str], absent: list[Absent], *, keyed: bool) -> Json:
    """`synopses` are the config's. An `info.description` is never used: a whole deployment often shares one."""
    tags = [
        {"name": app} | ({"description": words} if (words := synopses[app] or strand.synopsis) else {})
        for app, strand in strands.items()
    ]
    document: Json = {"openapi": "3.1.0", "info": {"title": "fleetdoor", "version": __version__}, "tags": tags}
    document["paths"] = {path: item for strand in strands.values() for path, item in strand.paths.items()}
    schemas = {name: schema for strand in strands.values() for name, schema in strand.schemas.items()}
    document["components"] = {"schemas": schemas}
    if keyed:
        document["components"]["securitySchemes"] = {"fleetdoor": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"fleetdoor": []}]
    withheld = [entry for strand in strands.values() for entry in strand.withheld]
    return document | {key: value for key, value in {"x-unavailable": absent, "x-withheld": withheld}.items() if value}

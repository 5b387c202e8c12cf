"""A saved manifest, and what has changed since it was saved."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from gateway import CommandError
from gateway.openapi.reading import array
from gateway.protocol import pointers
from gateway.protocol.jsonrpc import UNREADABLE, encode
from gateway.protocol.reports import Absent
from gateway.runtime.files import replace_file
from gateway.views.catalog import Listed
from gateway.views.manifest import FORMAT, manifest_of

Schema = dict[str, Any]


class _Tool(Struct, rename="camel"):
    name: str
    input_schema: Schema
    description: str = ""


class _App(Struct):
    tools: list[_Tool]


class _Versioned(Struct):
    format: int


class Baseline(Struct):
    apps: dict[str, _App]
    unavailable: list[Absent]
    whole: bool = True


class Change(NamedTuple):
    app: str
    tool: str
    kind: str  # gone, required, maybe_required, description, moved or added
    detail: str
    before: str = ""
    after: str = ""

    @property
    def breaks(self) -> bool:
        return self.kind in ("gone", "required")


def _decode(data: bytes | msgspec.Raw, kind: Any) -> Any:
    return msgspec.json.Decoder(kind, float_hook=str).decode(data)  # a number may be beyond a float's range


def load(path: Path) -> Baseline:
    """Refuses a file against which a lost tool could go unnoticed."""
    try:
        data = path.read_bytes()
        data = data.decode(json.detect_encoding(data)).encode()  # PowerShell's `>` writes UTF-16 or a BOM
        if (version := _decode(data, _Versioned).format) != FORMAT:
            raise CommandError(f"{path} is a manifest of format {version}, and this fleetdoor reads format {FORMAT}")
        baseline: Baseline = _decode(data, Baseline)
    except OSError as error:
        raise CommandError(f"cannot read {path}: {error.strerror}") from None
    except UNREADABLE as error:
        raise CommandError(f"{path} is not a manifest: {error}") from None
    if baseline.unavailable:
        absent = ", ".join(each.app for each in baseline.unavailable)
        raise CommandError(f"{path} is partial: it was saved while these apps did not answer: {absent}")
    if not any(app.tools for app in baseline.apps.values()):
        raise CommandError(f"{path} lists no tools, so there is nothing to compare")
    return baseline


def save(path: Path, listed: Listed) -> None:
    """All or nothing: it may be the baseline of the next run."""
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, msgspec.json.format(encode(manifest_of(listed, whole=True))) + b"\n", 0o666)


def changes(baseline: Baseline, listed: Listed) -> Iterator[Change]:
    """The tools of an app that did not answer are not known to be gone."""
    live, absent = listed.catalog.tools, {absent.app for absent in listed.report.unavailable}
    saved = {tool.name: (app, tool) for app, entry in baseline.apps.items() for tool in entry.tools}
    for name, (app, old) in saved.items():
        if name in live:
            if live[name].app != app:
                yield Change(app, name, "moved", f"is now served by {live[name].app}")
            yield from _differences(live[name].app, old, _decode(live[name].json, _Tool))
        elif app not in absent:
            yield Change(app, name, "gone", "is gone")
    if baseline.whole:
        yield from (Change(tool.app, name, "added", "is new") for name, tool in live.items() if name not in saved)


def _differences(app: str, old: _Tool, new: _Tool) -> Iterator[Change]:
    for path, was_declared in _newly_required(old.input_schema, new.input_schema):
        argument = repr(".".join(path))
        if was_declared and _pii_tokens_unrequire(path[-1]):
            detail = f"requires {argument}, which the baseline may show as optional only because of PII tokens"
            yield Change(app, new.name, "maybe_required", detail)
        else:
            yield Change(app, new.name, "required", f"now requires {argument}")
    if old.description != new.description:
        yield Change(app, new.name, "description", "has a new description", old.description, new.description)


def _pii_tokens_unrequire(name: str) -> bool:
    from gateway.pii import relax_input

    return relax_input(encode({"required": [name]})) is not None


def _newly_required(old_root: Schema, new_root: Schema) -> Iterator[tuple[tuple[str, ...], bool]]:
    """Each such argument's path, and whether it was declared before. A new optional object may require anything."""
    pending: list[tuple[tuple[str, ...], list[Any], list[Any]]] = [((), [old_root], [new_root])]
    seen = set()
    for path, old_schemas, new_schemas in pending:
        old, new = _parts(old_schemas, old_root), _parts(new_schemas, new_root)
        if (pair := (*map(id, old), 0, *map(id, new))) in seen:  # schemas may be recursive
            continue
        seen.add(pair)
        old_members, new_members = _members(old), _members(new)
        for name in sorted(_required(new) - _required(old)):
            yield (*path, name), name in old_members
        pending += [((*path, key), old_members[key], new_members[key]) for key in new_members if key in old_members]


def _parts(schemas: list[Any], root: Schema) -> list[Schema]:
    """Every schema that a value must pass to pass these."""
    parts: dict[int, Schema] = {}
    pending = list(schemas)
    for schema in pending:
        if not isinstance(schema, dict) or id(schema) in parts:
            continue
        parts[id(schema)] = schema
        pending += _target(schema.get("$ref"), root), *array(schema.get("allOf"))
        for keyword in ("anyOf", "oneOf"):
            choices = [c for c in array(schema.get(keyword)) if isinstance(c, dict) and c.get("type") != "null"]
            pending += choices if len(choices) == 1 else ()
    return list(parts.values())


def _target(reference: object, root: Any) -> object:
    with suppress(LookupError):
        if isinstance(reference, str) and reference.startswith("#"):
            return pointers.follow(root, reference[1:])
    return None


def _required(parts: list[Schema]) -> set[str]:
    return {name for part in parts for name in array(part.get("required")) if isinstance(name, str)}


def _members(parts: list[Schema]) -> dict[str, list[Any]]:
    members: dict[str, list[Any]] = {}
    for part in parts:
        properties = part["properties"] if isinstance(part.get("properties"), dict) else {}
        for name, schema in (properties | ({"[]": part["items"]} if "items" in part else {})).items():
            members.setdefault(name, []).append(schema)
    return members

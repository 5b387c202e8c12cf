"""From a file to a checked `Config`."""

import os
from pathlib import Path
from typing import Any

import platformdirs
from msgspec.structs import asdict, replace

from gateway import __version__
from gateway.config import documents, rules
from gateway.config.clients import known, source
from gateway.config.clients.merge import merged
from gateway.config.documents import DEFAULT_PATH, Table
from gateway.config.roles import Globs
from gateway.config.schema import App, Config, ConfigError, Server, Settings, Tls, View
from gateway.config.typed import at, section
from gateway.config.variables import Expansion, not_set

_TIMES = ("list_timeout", "start_wait", "start_timeout", "call_timeout")


def load(path: Path | None, listen: str | None = None) -> Config:
    """With no path and no ./fleetdoor.toml, the defaults and an empty fleet. Raises `ConfigError`."""
    file = path or DEFAULT_PATH
    with documents.naming(file):
        document = documents.read(file) if path or file.exists() else {}
        return _build(document, documents.placed("", file.absolute()), listen)


def locate(path: Path | None) -> Config:
    """Only where the door keeps its state. A mistake elsewhere in the file must not stop a key from being revoked."""
    file = path or DEFAULT_PATH
    with documents.naming(file):
        document = documents.read(file) if path or file.exists() else {}
        file = documents.placed("", file.absolute())
        own = {} if _is_clients(document, file) else document
        kept: Table = {name: own[name] for name in own.keys() & {"audit", "cluster"}}
        kept["server"] = {"state_dir": at(own, ["server", "state_dir"], str, "")}
        return _build(kept, file.with_name(DEFAULT_PATH.name), None)


def _is_clients(document: Table, path: Path) -> bool:
    if path.suffix.startswith(".json"):
        return True
    ours = path.name == DEFAULT_PATH.name or document.keys() & {"include", "server", "auth", "roles"}
    return not ours and bool(known.by_place(path, path.parent) or known.by_content(path, document))


def _expanded(document: Table, expansion: Expansion) -> tuple[Table, dict[str, str]]:
    """The document with its variables' values, and the problems of the apps that lack one."""
    document = expansion.of(document)
    problems: dict[str, str] = {}
    for keys, variable in expansion.unset.items():
        problem = f"{'.'.join(keys)}: {not_set(variable)}, or write ${{{variable}:-default}}"
        if keys[0] != "apps" or len(keys) < 3:
            raise ConfigError(problem)
        problems.setdefault(keys[1], problem)
    for name in problems:  # its keys can be judged, and not yet what they add up to
        table = at(document, ["apps", name], Table, {})
        lacking = {keys[2] for keys in expansion.unset if keys[1] == name} & set(App.__struct_fields__)
        rest = section({key: value for key, value in table.items() if key not in lacking}, App, f"apps.{name}")
        document["apps"][name] = {
            "disabled": rest.disabled,
            "http_prefix": rest.http_prefix,
            "http_roles": rest.http_roles,
        }
    return document, problems


def _build(given: Table, path: Path, listen: str | None) -> Config:
    expansion = Expansion(os.environ)
    is_clients = _is_clients(given, path)
    document, problems = _expanded({} if is_clients else given, expansion)
    settings = section(document, Settings)
    server = _placed_server(settings.server, path.parent, listen)
    included = dict.fromkeys(documents.placed(file, path.parent) for file in settings.include)
    sources = [source.read(path, given, path, server)] if is_clients else []
    with documents.naming("include"):
        sources += [source.include(file, path, server) for file in included]
    if sources:
        confirmed = Globs(pattern for role in settings.roles.values() for pattern in role.confirm)
        tables, theirs = merged(sources, document.get("apps", {}), confirmed)
        settings, problems = section(document | {"apps": tables}, Settings), theirs | problems
    apps = {}
    for name, app in settings.apps.items():
        if app.disabled:
            problems.pop(name, None)
            continue
        app = replace(app, socket=app.socket and _placed(app.socket, path.parent))
        if name not in problems:
            rules.check_app(name, app)
        apps[name] = _completed(app, server, path.parent)
    sections: dict[str, Any] = asdict(settings) | {"server": server, "apps": apps}
    if settings.auth.mode != "oidc":  # the table may stay for when that mode is chosen
        sections["auth"] = replace(settings.auth, oidc=None)
    sections["views"] = {name: _placed_view(view, path.parent) for name, view in settings.views.items()}
    config = Config(
        **sections,
        path=path,
        files=tuple(dict.fromkeys([path, *(file for each in sources for file in each.files)])),
        disabled=frozenset(settings.apps.keys() - apps),
        problems=problems,
        secrets=frozenset(expansion.values).union(*(each.secrets for each in sources)),
    )
    rules.check_door(config)
    return config


def _placed(path: str, directory: Path) -> str:
    return str(documents.placed(path, directory))


def _placed_server(server: Server, directory: Path, listen: str | None) -> Server:
    address = listen or server.listen
    if address.startswith("unix:") and address[5:]:
        address = "unix:" + _placed(address[5:], Path.cwd() if listen else directory)
    state_dir = _placed(server.state_dir or platformdirs.user_state_dir("fleetdoor"), directory)
    tls = server.tls and Tls(cert=_placed(server.tls.cert, directory), key=_placed(server.tls.key, directory))
    return replace(server, tls=tls, listen=address, state_dir=state_dir, base_path=server.base_path.rstrip("/"))


def _placed_view(view: View, directory: Path) -> View:
    is_folder = view.embedding_model.startswith((".", "~", "/"))  # otherwise it is a model's name on the hub
    return replace(view, embedding_model=_placed(view.embedding_model, directory)) if is_folder else view


def _introduction(app: App) -> dict[str, str]:
    """GitHub's API, and many firewalls, refuse a request with no User-Agent."""
    has_one = "user-agent" in map(str.lower, (*app.headers, *app.forward_headers))
    return {"User-Agent": f"fleetdoor/{__version__}"} if (app.url or app.openapi) and not has_one else {}


def _completed(app: App, server: Server, directory: Path) -> App:
    return replace(
        app,
        cwd=_placed(app.cwd, directory),
        openapi=app.openapi if "://" in app.openapi or not app.openapi else _placed(app.openapi, directory),
        headers=_introduction(app) | app.headers,
        identity=bool(app.run or app.socket) if app.identity is None else app.identity,
        **{key: getattr(app, key) or getattr(server, key) for key in _TIMES},
    )

"""From a file to a checked `Config`."""

import os
import tomllib
from pathlib import Path
from typing import Any

import platformdirs
from msgspec.structs import asdict, replace

from gateway.config import rules
from gateway.config.schema import App, Config, ConfigError, Server, Settings, Tls
from gateway.config.typed import section
from gateway.config.variables import Expansion

DEFAULT_PATH = Path("fleetdoor.toml")
_TIMES = ("list_timeout", "start_wait", "start_timeout", "call_timeout")


def load(path: Path | None, listen: str | None = None) -> Config:
    """With no path and no ./fleetdoor.toml, the defaults and an empty fleet. Raises `ConfigError`."""
    file = path or DEFAULT_PATH
    try:
        document = _read(file) if path or file.exists() else {}
        return _build(document, file.absolute(), listen)
    except ConfigError as error:
        raise ConfigError(f"{file}: {error}") from None


def _read(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError("is not UTF-8; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"is not valid TOML: {error}") from None


def _build(document: dict[str, Any], path: Path, listen: str | None) -> Config:
    expansion = Expansion(os.environ)
    document = expansion.of(document)
    problems: dict[str, str] = {}
    for keys, variable in expansion.unset.items():
        problem = f"{'.'.join(keys)}: the variable {variable} is not set; set it, or write ${{{variable}:-default}}"
        if keys[0] != "apps" or len(keys) < 3:
            raise ConfigError(problem)
        problems.setdefault(keys[1], problem)
    for name in problems:  # what is left of such an app cannot be judged
        document["apps"][name] = {"disabled": document["apps"][name].get("disabled") is True}
    settings = section(document, Settings)
    server = _placed_server(settings.server, path.parent, listen)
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
    config = Config(
        **sections,
        path=path,
        files=(path,),
        disabled=frozenset(settings.apps.keys() - apps),
        problems=problems,
        secrets=frozenset(expansion.values),
    )
    rules.check_door(config)
    return config


def _placed(path: str, directory: Path) -> str:
    return os.path.normpath(directory / os.path.expanduser(path))  # noqa: PTH111 (it leaves an unknown ~user alone)


def _placed_server(server: Server, directory: Path, listen: str | None) -> Server:
    address = listen or server.listen
    if address.startswith("unix:") and address[5:]:
        address = "unix:" + _placed(address[5:], Path.cwd() if listen else directory)
    state_dir = _placed(server.state_dir or platformdirs.user_state_dir("fleetdoor"), directory)
    tls = server.tls and Tls(cert=_placed(server.tls.cert, directory), key=_placed(server.tls.key, directory))
    return replace(server, tls=tls, listen=address, state_dir=state_dir, base_path=server.base_path.rstrip("/"))


def _completed(app: App, server: Server, directory: Path) -> App:
    return replace(
        app,
        cwd=_placed(app.cwd, directory),
        openapi=app.openapi if "://" in app.openapi or not app.openapi else _placed(app.openapi, directory),
        identity=bool(app.run or app.socket) if app.identity is None else app.identity,
        **{key: getattr(app, key) or getattr(server, key) for key in _TIMES},
    )

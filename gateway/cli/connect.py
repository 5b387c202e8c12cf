"""`connect`: what to paste into a client, so that it reaches the door."""

import json
import math
import shlex
import sys
from pathlib import Path
from urllib.parse import quote

from gateway import CommandError
from gateway.cli.terminal import printable
from gateway.config.address import endpoint_of, parse_address
from gateway.config.clients import known
from gateway.config.clients.known import CLIENTS, CODEX, VSCODE, Client
from gateway.config.documents import DEFAULT_PATH, Table, toml_value
from gateway.config.load import load
from gateway.config.rules import check_url
from gateway.config.schema import Config
from gateway.config.typed import suggest

_NAME = "fleetdoor"
_KEY_VARIABLE = "FLEETDOOR_KEY"
_PLACEHOLDER = "PASTE-YOUR-KEY"
_ALIASES = {"code": "vscode", "vs-code": "vscode", "gemini-cli": "gemini", "claude": "claude-desktop"}


def run(name: str, path: Path | None, *, stdio: bool, url: str | None, view: str | None) -> None:
    key = name.lower().replace(" ", "-").replace("_", "-")
    client = CLIENTS.get(_ALIASES.get(key, key))
    if client is None:
        raise CommandError(f"{name!r} is not a known client; {suggest(key, CLIENTS)}")
    if not client.url_key and (url or view):
        raise CommandError(f"{client.title}'s file takes only servers that it starts; leave out --url and --view")
    if stdio or not client.url_key:
        if not (path or DEFAULT_PATH.exists()):
            advice = "write one, run `fleetdoor init`, or give --config (the demo's is subsystems/demo.toml)"
            raise CommandError(
                f"{client.title} starts the door from a config, and there is no {DEFAULT_PATH}; {advice}"
            )
        config = load(path or DEFAULT_PATH)
        entry, steps = _launching(client, config), [f"{client.title} starts the door itself, and needs no key."]
    else:
        config = load(path)
        if view and not url and view not in config.views:
            raise CommandError(f"{config.path} has no view {view!r}; {suggest(view, config.views)}")
        if url:
            check_url(url, "--url")
        endpoint = url or _endpoint(client, config)
        endpoint = f"{endpoint.rstrip('/')}/{quote(view, safe='')}" if view else endpoint
        mode = "keys" if url else config.auth.mode
        entry = _dialling(client, endpoint, keyed=mode == "keys")
        steps = [] if url else ["Start the door: " + shlex.join(["fleetdoor", "serve", *([str(path)] if path else [])])]
        steps += _key_steps(client, None if url else path) if mode == "keys" else []
    if client is CODEX:  # it would give up on the first list after 10 s
        entry["startup_timeout_sec"] = math.ceil(config.server.start_wait + config.server.list_timeout)
    print(_snippet(client, entry), flush=True)
    places = " or ".join([str(known.user_files(client)[0]), *client.project_files])
    print("", *map(printable, [f"Merge this into {places}.", *steps]), sep="\n", file=sys.stderr)


def _launching(client: Client, config: Config) -> Table:
    # A desktop client has neither the shell's PATH nor its directory. -P keeps a project's own `gateway` out.
    script = Path(sys.executable).with_name(_NAME)
    command, *args = [str(script)] if script.is_file() else [sys.executable, "-P", "-m", "gateway"]
    entry = {"command": command, "args": [*args, "stdio", str(config.path)]}
    return {"type": "stdio"} | entry if client.names_type else entry


def _endpoint(client: Client, config: Config) -> str:
    server, address = config.server, parse_address(config.server.listen)
    if not (server.public_url or address.port or (address.socket and client is VSCODE)):
        raise CommandError(f"{client.title} cannot dial {address}; give --url or --stdio")
    return endpoint_of(server, address)


def _dialling(client: Client, url: str, *, keyed: bool) -> Table:
    entry: Table = ({"type": "http"} if client.names_type else {}) | {client.url_key: url}
    if keyed and client is CODEX:
        entry["bearer_token_env_var"] = _KEY_VARIABLE
    elif keyed:
        key = client.reference % _KEY_VARIABLE if client.reference else _PLACEHOLDER
        entry["headers"] = {"Authorization": f"Bearer {key}"}
    return entry


def _key_steps(client: Client, path: Path | None) -> list[str]:
    create = f"fleetdoor keys create {client.key} --role developer"
    create += f" --config {shlex.quote(str(path))}" if path else ""
    if client.reference or client is CODEX:
        return [f"Make a key, and start {client.title} with it: export {_KEY_VARIABLE}=$({create})"]
    return [f"Make a key, and put it in place of {_PLACEHOLDER}: {create}"]


def _snippet(client: Client, entry: Table) -> str:
    if client is CODEX:
        return "\n".join([f"[{client.root}.{_NAME}]", *(f"{key} = {toml_value(item)}" for key, item in entry.items())])
    return json.dumps({client.root: {_NAME: entry}}, indent=2, ensure_ascii=False)

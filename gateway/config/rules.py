"""The rules that span keys."""

import re
from urllib.parse import urlsplit

from gateway.config.address import parse_address
from gateway.config.schema import App, Config, ConfigError
from gateway.protocol.headers import CREDENTIAL_HEADERS, HOP_HEADERS, IDENTITY_HEADERS, TOKEN

MAX_SOCKET_PATH = 103

# A key that only some kinds of app can use, and the keys that make an app of such a kind.
_NEEDS = {
    "args": ("command",),
    "interactive": ("command",),
    "env": ("run", "command"),
    "cwd": ("run", "command"),
    "lazy": ("run", "command"),
    "start_wait": ("run", "command"),
    "start_timeout": ("run", "command"),
    "wire": ("run", "socket"),
    "type": ("run", "socket", "url"),
    "idle_timeout": ("run", "command"),
    "base_url": ("openapi",),
    "oauth": ("url", "openapi"),
    "delegate": ("run",),
    **dict.fromkeys(("headers", "forward_headers", "identity", "http_prefix"), ("run", "socket", "url", "openapi")),
}
_DEFAULTS = App()


def check_app(name: str, app: App) -> None:
    where = f"apps.{name}"
    if not name.strip() or "/" in name or "," in name or not name.isprintable():
        raise ConfigError(f"{where}: an app's name must be printable, with no slash or comma")
    kinds = [key for key in ("run", "socket", "command", "url", "openapi") if getattr(app, key)]
    if len(kinds) != 1 and kinds != ["run", "socket"]:
        raise ConfigError(
            f"{where}: give one of run, socket, command, url and openapi; found {' and '.join(kinds) or 'none'}"
        )
    for key, needed in _NEEDS.items():
        if getattr(app, key) != getattr(_DEFAULTS, key) and kinds[0] not in needed:
            raise ConfigError(f"{where}.{key}: does nothing with {kinds[0]}; it needs {' or '.join(needed)}")
    for key in ("url", "base_url", "openapi"):
        if (url := getattr(app, key)) and (key != "openapi" or "://" in url):
            check_url(url, f"{where}.{key}")
    if len(app.socket.encode()) > MAX_SOCKET_PATH:
        raise ConfigError(f"{where}.socket: the whole path may have {MAX_SOCKET_PATH} bytes; use a shorter one")
    for header, value in app.headers.items():
        _check_header(header, HOP_HEADERS, f"{where}.headers")
        if re.search(r"[\0-\x08\n-\x1f\x7f]", value.strip()):
            raise ConfigError(f"{where}.headers.{header}: the value has a line break or control character; remove it")
    configured = {header.lower() for header in app.headers}
    for header in app.forward_headers:
        refused = HOP_HEADERS | CREDENTIAL_HEADERS | IDENTITY_HEADERS | configured | {"host", "origin"}
        _check_header(header, refused, f"{where}.forward_headers")


def _check_header(header: str, refused: frozenset[str], where: str) -> None:
    if not TOKEN.fullmatch(header):
        raise ConfigError(f"{where}: {header!r} is not a header name")
    if header.lower().replace("_", "-") in refused or header.lower().startswith("mcp-"):
        raise ConfigError(f"{where}: {header} is a credential, an identity, or set for each hop; remove it")


def check_url(url: str, where: str) -> None:
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
        (parts.hostname or "").encode("idna")
    except ValueError:
        sound = False
    if not sound:  # the URL itself may hold a secret
        raise ConfigError(f'{where}: not an http or https URL; write it like "https://example.com/mcp"')
    if parts.username is not None:
        raise ConfigError(f"{where}: put the credentials in headers.Authorization, not in the URL")


def check_door(config: Config) -> None:
    server = config.server
    address = parse_address(server.listen)
    if config.auth.mode == "none" and not address.is_local:
        raise ConfigError(f'auth.mode: "none" would open every app to {address}; listen on loopback or a Unix socket')
    for origin in server.allowed_origins:
        if not re.fullmatch(r"[a-z][a-z0-9+.-]*://[^/\s*]+/?", origin, re.IGNORECASE):
            raise ConfigError(f'server.allowed_origins: write {origin!r} like "https://app.example.com"')
    for host in server.allowed_hosts:
        if not re.fullmatch(r"[^/\s*]+", host):
            raise ConfigError(f'server.allowed_hosts: write {host!r} like "door.example.com"')

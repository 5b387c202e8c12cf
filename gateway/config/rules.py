"""The rules that span keys."""

import re
from importlib.util import find_spec
from ipaddress import ip_network
from pathlib import Path
from urllib.parse import urlsplit

from gateway.config import oauth_rules
from gateway.config.address import parse_address
from gateway.config.roles import roles_of, split
from gateway.config.schema import KINDS, App, Config, ConfigError, Server
from gateway.config.typed import suggest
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
_OWN_PATHS = (
    "/mcp",
    "/healthz",
    "/readyz",
    "/metrics",
    "/console",
    "/v1/manifest",
    "/v1/openapi.json",
    "/v1/audit",
    "/v1/delegation",
    "/v1/status",
)


def check_app(name: str, app: App) -> None:
    where = f"apps.{name}"
    if not name.strip() or "/" in name or "," in name or not name.isprintable():
        raise ConfigError(f"{where}: an app's name must be printable, with no slash or comma")
    kinds = [key for key in KINDS if getattr(app, key)]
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
    if " -" in app.command and not Path(app.command).exists():
        raise ConfigError(f"{where}.command: give the program alone, and its arguments in args")
    if len(app.socket.encode()) > MAX_SOCKET_PATH:
        raise ConfigError(f"{where}.socket: the whole path may have {MAX_SOCKET_PATH} bytes; use a shorter one")
    for header, value in app.headers.items():
        _check_header(header, HOP_HEADERS, f"{where}.headers")
        if not value.strip().replace("\t", " ").isprintable():
            problem = "the value has a line break, a no-break space or a control character; remove it"
            raise ConfigError(f"{where}.headers.{header}: {problem}")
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
        host = (parts.hostname or "").encode("idna").decode()
        if re.fullmatch(r"[\d.]+", host):
            ip_network(host)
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
    if config.auth.mode == "oidc" and config.auth.oidc is None:
        raise ConfigError('auth.oidc: auth.mode = "oidc" needs this table, with issuer and audience')
    if server.base_path != "/mcp" and (server.base_path + "/").startswith(tuple(f"{path}/" for path in _OWN_PATHS)):
        raise ConfigError(f"server.base_path: {server.base_path} is one of the door's other routes; choose another")
    oauth_rules.check(config)
    for key in ("allowed_ips", "trusted_proxies"):
        for block in getattr(server, key):
            try:
                ip_network(block, strict=False)
            except ValueError:
                raise ConfigError(f'server.{key}: write {block!r} like "10.0.0.0/8" or "192.0.2.7"') from None
    if server.public_url:
        check_url(server.public_url, "server.public_url")
        if not re.fullmatch(r"https?://[\w.:\[\]-]+/?", server.public_url, re.ASCII):
            raise ConfigError('server.public_url: give the origin alone, like "https://door.example.com"')
    _check_names(config)
    _check_prefixes(config)
    if config.pii.patterns or config.pii.fields:
        from gateway.pii import Engine

        try:
            Engine(bytes(64), config.pii.patterns, config.pii.fields)
        except ValueError as error:
            raise ConfigError(f"pii: {error}") from None
    for origin in server.allowed_origins:
        if not re.fullmatch(r"[a-z][a-z0-9+.-]*://[^/\s*]+/?", origin, re.IGNORECASE):
            raise ConfigError(f'server.allowed_origins: write {origin!r} like "https://app.example.com"')
    for host in server.allowed_hosts:
        if not re.fullmatch(r"[^/\s*]+", host):
            raise ConfigError(f'server.allowed_hosts: write {host!r} like "door.example.com"')


def _check_names(config: Config) -> None:
    """A rule with a misspelt name would silently do nothing."""
    apps, roles = {*config.apps, *config.disabled}, roles_of(config)
    globs = {
        f"roles.{n}.{key}": getattr(r, key) for n, r in config.roles.items() for key in ("allow", "deny", "confirm")
    }
    globs |= {f"views.{name}.tools": view.tools for name, view in config.views.items()}
    for where, patterns in globs.items():
        for pattern in patterns or ():
            app = split(pattern)[0]
            if pattern in apps:
                raise ConfigError(f'{where}: write "{pattern}/*" for the whole app, or "*/{pattern}" for a tool')
            if app not in apps and not set(app) & set("*?["):
                raise ConfigError(f"{where}: there is no app {app!r}; {suggest(app, apps)}")
    for name, view in config.views.items():
        if not re.fullmatch(r"[A-Za-z0-9][\w-]*", name, re.ASCII):
            raise ConfigError(f"views.{name}: a view's name is part of a URL; use letters, digits, _ and -")
        if view.embedding_model and view.mode != "search":
            raise ConfigError(f'views.{name}.embedding_model: does nothing unless mode = "search"')
        if view.embedding_model and find_spec("onnxruntime") is None:
            raise ConfigError(f"views.{name}.embedding_model: install fleetdoor with its embeddings extra")
        for app in sorted(set(view.apps or ()) - apps):
            raise ConfigError(f"views.{name}.apps: there is no app {app!r}; {suggest(app, apps)}")
    named = {f"apps.{name}.http_roles": app.http_roles for name, app in config.apps.items()}
    named["auth.oidc.role_map"] = [*((config.auth.oidc and config.auth.oidc.role_map) or {}).values()]
    for where, mentioned in named.items():
        for role in sorted(set(mentioned) - roles.keys()):
            raise ConfigError(f"{where}: there is no role {role!r}; {suggest(role, roles)}")


def _check_prefixes(config: Config) -> None:
    taken = dict.fromkeys((config.server.base_path, *_OWN_PATHS), "the door")
    for name, app in config.apps.items():
        prefix, where = app.http_prefix.removesuffix("/"), f"apps.{name}.http_prefix"
        if not app.http_prefix:
            if app.http_roles:
                raise ConfigError(f"apps.{name}.http_roles: does nothing without http_prefix")
            continue
        if not re.fullmatch(r"(/[\w~-][\w.~-]*)+", prefix, re.ASCII):
            raise ConfigError(f'{where}: write it like "/v1/{name}"')
        for path, owner in taken.items():
            if f"{prefix}/".startswith(f"{path}/") or path.startswith(f"{prefix}/"):
                raise ConfigError(f"{where}: overlaps {path}, which belongs to {owner}; choose another")
        taken[prefix] = name


def check_files(server: Server) -> None:
    """What only a door that serves needs of the files that its config names."""
    if Path(server.state_dir).exists() and not Path(server.state_dir).is_dir():
        raise ConfigError(f"server.state_dir: {server.state_dir} is not a folder")
    if server.tls is not None:
        import ssl

        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(server.tls.cert, server.tls.key, password=b"")
        except OSError as error:
            raise ConfigError(f"server.tls: cannot use the certificate and key: {error.strerror}") from None

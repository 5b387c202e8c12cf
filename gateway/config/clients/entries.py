"""One server of a client's file, as the table of an app. Clients borrow each other's keys, so all are read."""

import glob
import os
import re
import shlex
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from gateway.config import documents
from gateway.config.clients.known import GEMINI, VSCODE, ZED
from gateway.config.clients.references import References
from gateway.config.documents import Table
from gateway.config.schema import ConfigError, Seconds
from gateway.config.typed import at, suggest, value_of
from gateway.protocol.headers import HOP_HEADERS

_TYPES = {"stdio": "stdio", "local": "stdio", "sse": "sse"} | dict.fromkeys(
    ("http", "streamablehttp", "remote"), "http"
)
_URL_KEYS = ("httpUrl", "serverUrl", "url")
_INCLUDE_KEYS = ("includeTools", "enabled_tools", "enabledTools", "allowedTools", "include_tools")
_EXCLUDE_KEYS = ("excludeTools", "disabled_tools", "disabledTools", "blockedTools", "exclude_tools")
_OAUTH_KEYS = {"clientid": "client_id", "clientsecret": "client_secret", "scopes": "scopes", "audience": "audience"}
_OAUTH_KEYS |= {"authorizationurl": "authorization_url", "tokenurl": "token_url"}

# Serving an entry without one of these would give it more than its client does, or no credentials.
_BINDING = re.compile(
    r"(dis|en)able|clude|allow|deny|denied|block|sandbox|filter|restrict|read_?only|helper$", re.IGNORECASE
)
_UNDERSTOOD = {"disabled", "enabled", "alwaysAllow", "sandbox", *_INCLUDE_KEYS, *_EXCLUDE_KEYS}


class Entry:
    """Each method raises `ConfigError` that names the key."""

    def __init__(self, fields: object, references: References) -> None:
        if isinstance(fields, documents.Repeated):
            raise ConfigError("is given twice; rename one")
        if not isinstance(fields, dict):
            raise ConfigError('expected an object, such as {"command": "npx"}')
        if isinstance(nested := fields.get("command"), dict):  # Zed's older form
            fields = fields | nested | {"command": nested.get("path")}
        self._fields: Table = {key: value for key, value in fields.items() if value is not None}
        self._references = references
        self._client = references.client

    @property
    def is_disabled(self) -> bool:
        return bool(self._get("disabled", bool, False) or not self._get("enabled", bool, True))

    @property
    def has_directory(self) -> bool:
        return "cwd" in self._fields

    @property
    def asked_tools(self) -> list[str]:
        """Globs for those that Codex is told to ask a person about."""
        tools = self._fields.get("tools")
        rules = tools.items() if isinstance(tools, dict) else ()
        modes = {glob.escape(name): each.get("approval_mode") for name, each in rules if isinstance(each, dict)}
        modes["*"] = self._fields.get("default_tools_approval_mode")
        return [name for name, mode in modes.items() if mode in ("prompt", "writes")]

    def target(self) -> Table:
        """What it starts or dials: enough to tell whether it is this door."""
        spelling = self._get("type", str, "") or self._get("transport", str, "")
        kind = _TYPES.get(_plain(spelling))
        if spelling and not kind:
            raise ConfigError(f"type: {spelling!r} is not supported; {suggest(spelling, ('stdio', 'http', 'sse'))}")
        url_key = next((key for key in _URL_KEYS if self._fields.get(key)), None)
        if url_key and self._fields.get("command") and not kind:
            raise ConfigError(f"has both command and {url_key}; keep one")
        if url_key and kind != "stdio":
            return self._remote(self._text(url_key).strip(), "http" if url_key == "httpUrl" else kind)
        if self._fields.get("command"):
            return self._process()
        if self._client is ZED and "settings" in self._fields:
            raise ConfigError("is a Zed extension, which only Zed can start; give its command, or disable it")
        raise ConfigError("has no command and no url; add one")

    def details(self, target: Table) -> Table:
        self._refuse_what_binds()
        details = self._filters() | self._call_timeout()
        if "command" not in target:
            return details | {"headers": self._headers()} | (self._oauth() if "url" in target else {})
        wait = self._get("startup_timeout_sec", Seconds, 0) or self._get("startup_timeout_ms", float, 0) / 1000
        return details | {"env": self._env()} | ({"start_timeout": wait} if wait else {})

    def _get(self, key: str, annotation: object, default: Any = None) -> Any:
        return at(self._fields, [key], annotation, default)

    def _text(self, key: str) -> str:
        return self._scalar(self._get(key, str, ""), key)

    def _texts(self, key: str) -> dict[str, str]:
        table = self._get(key, Table, {})
        return {name: self._scalar(value, f"{key}.{name}") for name, value in table.items() if value is not None}

    def _scalar(self, value: object, place: str) -> str:
        text = str(value).lower() if isinstance(value, bool) else value_of(value, str, place)
        with documents.naming(place):
            if re.search(r"[\ud800-\udfff]", text):
                raise ConfigError("has half of a surrogate pair; remove it")
            return self._references.expand(text)

    def _process(self) -> Table:
        command, cwd = self._text("command").strip(), self._references.path(self._text("cwd"))
        args = [self._scalar(argument, "args") for argument in self._get("args", list[Any], [])]
        with suppress(ValueError, OSError):
            if " " in command and not args and not documents.placed(command, cwd).exists():
                command, *args = shlex.split(command)  # Cursor takes a whole command line
        if self._client is VSCODE:
            args = [documents.at_home(argument) for argument in args]
        return {"command": documents.at_home(command), "args": args, "cwd": str(cwd)}

    def _remote(self, url: str, kind: str | None) -> Table:
        kind = kind or ("sse" if url.partition("?")[0].rstrip("/").endswith("/sse") else "http")
        if not url.startswith("unix://"):
            return {"url": url, "type": kind}
        socket, _, path = url.removeprefix("unix://").partition("#")
        return {"socket": str(self._references.path(unquote(socket))), "type": kind, "path": path.rstrip("/")}

    def _env(self) -> dict[str, str]:
        env: dict[str, str] = {}
        if file := self._text("envFile"):
            with documents.naming("envFile"):
                env = self._references.env_file(file)
        for passed in self._get("env_vars", list[str | Table], []):
            name = passed if isinstance(passed, str) else str(passed.get("name"))
            if name in os.environ:  # Codex passes on those that are set
                env[name] = self._references.variable(name)
        return env | self._texts("env")

    def _headers(self) -> dict[str, str]:
        headers = self._texts("headers") | self._texts("http_headers")
        variables = {name: ("", variable) for name, variable in self._texts("env_http_headers").items()}
        if variable := self._text("bearer_token_env_var"):
            variables["Authorization"] = ("Bearer ", variable)
        for name, (scheme, variable) in variables.items():
            with documents.naming(f"the header {name}"):
                headers[name] = scheme + self._references.variable(variable)
        # Samples often set Accept or Content-Type, which the door sets for each hop.
        return {n: v for n, v in headers.items() if n.lower() not in HOP_HEADERS and not n.lower().startswith("mcp-")}

    def _oauth(self) -> Table:
        given = self._fields.get("oauth") or self._fields.get("auth")  # the second is Cursor's
        if not isinstance(given, dict) or given.get("enabled") is False:
            return {}
        oauth: Table = {"grant": "authorization_code"}
        for key, value in given.items():
            if (ours := _OAUTH_KEYS.get(_plain(key))) == "scopes":
                oauth[ours] = value.split() if isinstance(value, str) else value
            elif ours:
                oauth[ours] = self._scalar(value, f"oauth.{key}")
        return {"oauth": oauth}

    def _filters(self) -> Table:
        allowed = [self._get(key, list[str]) for key in _INCLUDE_KEYS if key in self._fields]
        excluded = [name for key in _EXCLUDE_KEYS for name in self._get(key, list[str], [])]
        tools = self._get("tools", list[str] | Table, {})
        if isinstance(tools, dict):
            states = {name: each.get("enabled") if isinstance(each, dict) else each for name, each in tools.items()}
            excluded += [name for name, enabled in states.items() if enabled is False]
        elif "*" not in tools:  # GitHub Copilot
            allowed.append(tools)
        filters = {"exclude_tools": [glob.escape(name) for name in excluded if name]}
        if allowed:  # Gemini also takes "name(arguments)"
            names = [name.partition("(")[0] for name in allowed[0] if all(name in others for others in allowed)]
            filters["include_tools"] = [glob.escape(name) for name in names if name]
        return filters

    def _call_timeout(self) -> Table:
        timeout = self._get("timeout", float, 0)
        if self._client is GEMINI or timeout >= 1000:  # the others disagree on the unit
            timeout /= 1000
        seconds = self._get("tool_timeout_sec", Seconds, timeout)
        return {"call_timeout": seconds} if seconds > 0 else {}

    def _refuse_what_binds(self) -> None:
        for key, value in self._fields.items():
            elsewhere = key in ("environment_id", "experimental_environment") and value != "local"
            binds = not value if _plain(key) in ("enable", "isenabled") else bool(value)
            if elsewhere or (binds and key not in _UNDERSTOOD and _BINDING.search(key)):
                raise ConfigError(f"{key}: the door cannot honour this; define the app in a fleetdoor.toml")


def _plain(word: str) -> str:
    return re.sub(r"[-_ ]", "", word.lower())

"""What the adapters of one app share: its settings, what is known of it, and where its news goes."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

from msgspec import Raw

from gateway.config.schema import App, Config
from gateway.links.channel import Exchange
from gateway.links.parent import Parent
from gateway.links.parked import Parked
from gateway.protocol import headers
from gateway.protocol.calls import NO_CAPABILITIES, NOBODY, Call, Caller, Change, Fields
from gateway.protocol.events import Recorder
from gateway.protocol.jsonrpc import Message, members, peek
from gateway.protocol.names import CHANGE_FLAGS, LOG, LOG_LEVELS, PROGRESS, VIA_KEY
from gateway.runtime.chores import Chores
from gateway.runtime.recent import Recent
from gateway.supervisor.children import Nursery
from gateway.supervisor.output import Output

_TRACE = (b"traceparent", b"tracestate")
_SHORTEST_SECRET = 8
_SECRET_NAME = re.compile("key|token|secret|pass|auth|credential|cookie|signature", re.IGNORECASE)


@dataclass
class Door:
    """What a link needs of the door around it."""

    id: str
    ancestors: tuple[str, ...]  # the doors that launched this one
    nursery: Nursery
    announce: Callable[[Change], None]
    recorder: Recorder
    secret: Callable[[str], bytes]
    variables: Callable[[str], dict[str, str]]  # what an app that it starts is told of the door
    sole_client: Raw | None = None  # under `fleetdoor stdio`, the capabilities of the one client
    parent: Parent | None = None  # in a worker
    state_changed: Callable[[str], None] | None = None  # in a parent, to tell its workers
    in_use_elsewhere: Callable[[str], Awaitable[bool]] | None = None  # in a parent, to ask them


class Hop:
    def __init__(self, name: str, config: Config, door: Door) -> None:
        self.name = name
        self.app: App = config.apps[name]
        self.config = config
        self.door = door
        self.chores = Chores()
        self.parked = Parked(config.server.question_timeout)
        self.output = Output(name, self.redact)
        self.capabilities: Fields = {}
        self.own_instructions: Recent[tuple[Caller, bytes], str] = Recent(config.server.max_sessions)
        self.common_instructions: str | None = None  # None until the app has been met with no caller
        self.rested = False  # stopped for being idle: its lists are what they were, so its waking is no news
        self.greeted = asyncio.Event()
        self._forwarded = [header.lower().encode() for header in self.app.forward_headers]
        self._via = self._via_line(())
        self._secrets = sorted(_secrets(self.app, config), key=len, reverse=True)

    def headers(self, call: Call) -> bytes:
        """The lines that depend on the caller."""
        lines = self._via_line(call.via) if call.via else self._via
        lines += call.authorization + call.trace
        if self.app.identity:
            lines += headers.identity_lines(call.caller)
        return lines + self.forwarded(call, _TRACE if call.trace else ()) if self._forwarded else lines

    def forwarded(self, call: Call, but: tuple[bytes, ...] = _TRACE) -> bytes:
        """By default, those that tell one legacy session from another."""
        passed = (name for name in self._forwarded if name in call.headers and name not in but)
        return b"".join([headers.line(name, call.headers[name]) for name in passed])

    def _via_line(self, via: tuple[str, ...]) -> bytes:
        return headers.line(headers.VIA, ",".join((*self.door.ancestors, *via, self.door.id)).encode())

    def learn(self, greeting: Fields, call: Call) -> None:
        """Takes the app's answer to `server/discover` or `initialize`. Its instructions may be for this caller only."""
        self.capabilities = members(greeting.get("capabilities"))
        instructions, audience = peek(greeting.get("instructions"), str, ""), (call.caller, self.forwarded(call))
        if call.caller is NOBODY:
            self.common_instructions = instructions
        elif instructions == (self.common_instructions or ""):
            self.own_instructions.pop(audience, None)
        else:
            self.own_instructions.put(audience, instructions)
        self.greeted.set()

    def offers(self, capability: str, feature: str) -> bool:
        return peek(members(self.capabilities.get(capability, NO_CAPABILITIES)).get(feature), bool, False)

    def announce(self, *notifications: str, via: tuple[str, ...] = ()) -> None:
        for notification in notifications or CHANGE_FLAGS:
            self.door.announce(Change(self.name, notification, via=via))

    def hear(self, exchange: Exchange | None, message: Message) -> None:
        """Passes a notification on to the call that it belongs to."""
        method, params = message.method or "", message.params or {}
        if method in CHANGE_FLAGS:
            via = peek(members(params.get("_meta")).get(VIA_KEY), tuple[str, ...], ())
            if self.door.id not in via:  # two doors that front each other would echo for ever
                self.announce(method, via=via[:16])
        elif exchange is None:
            if method == LOG:
                self.output.line(bytes(params.get("data", b"")))
        elif (notify := exchange.call.notify) is not None and _wanted(exchange.call, method, params):
            notify(method, params)

    def redact(self, text: str, call: Call | None = None) -> str:
        token = call.authorization.decode().strip().rpartition(" ")[2] if call and self.app.oauth else ""
        for secret in [token, *self._secrets] if token else self._secrets:
            text = text.replace(secret, "[redacted]")
        return text


def _wanted(call: Call, method: str, params: Fields) -> bool:
    if method == PROGRESS:
        return call.wants_progress
    if method == LOG:
        level = peek(params.get("level"), str, "")
        return call.log_level is not None and level in LOG_LEVELS[LOG_LEVELS.index(call.log_level or "debug") :]
    return True


def _secrets(app: App, config: Config) -> set[str]:
    """What the app was trusted with, and might repeat in an error."""
    urls = [url for url in (app.url, app.base_url, app.openapi) if "://" in url]
    named = [*app.env.items(), *app.headers.items(), *(pair for url in urls for pair in parse_qsl(urlsplit(url).query))]
    values = {str(value).strip() for name, value in named if _SECRET_NAME.search(name)}
    values |= {value.rpartition(" ")[2] for value in values}  # the token without its "Bearer"
    values |= {value for value in config.secrets if not value.startswith("/")}  # a path helps, and is no secret
    return {value for value in values if len(value) >= _SHORTEST_SECRET}

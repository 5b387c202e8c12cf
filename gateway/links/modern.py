"""A call as a modern app wants it."""

from contextlib import suppress
from functools import lru_cache

from msgspec import UNSET

from gateway.links.audience import Audience
from gateway.links.channel import Channel, Exchange
from gateway.links.hop import Hop
from gateway.protocol import headers, jsonrpc, names
from gateway.protocol.calls import Call, Outcome
from gateway.protocol.faults import Outage
from gateway.protocol.jsonrpc import Message, raw

_VERSION = raw(names.MODERN)
_CLIENT = raw(names.DOOR_INFO)


@lru_cache(maxsize=4096)
def _mirrored(method: str, name: str) -> bytes:
    lines = headers.line(b"MCP-Protocol-Version", names.MODERN.encode()) + headers.line(b"Mcp-Method", method.encode())
    return lines + headers.line(b"Mcp-Name", headers.wrap(name)) if method in names.NAMED_BY else lines


class Modern:
    def __init__(self, channel: Channel, hop: Hop) -> None:
        self._channel = channel
        self._hop = hop
        self._audience = Audience(hop.door.sole_client is not None)

    async def request(self, call: Call) -> Outcome:
        channel = self._channel
        exchange = channel.open(call, self._hop.hear)
        meta: dict[str, object] = {
            **call.meta,
            names.VERSION_KEY: _VERSION,
            names.CAPABILITIES_KEY: call.capabilities,
            names.CLIENT_INFO_KEY: _CLIENT,
        }
        if call.wants_progress:
            meta[names.PROGRESS_KEY] = exchange.id
        if call.log_level is not None:
            meta[names.LOG_LEVEL_KEY] = call.log_level or "info"
        params = {**call.params, "_meta": meta}
        params.pop("task", None)  # a legacy client's wish for a task, which a modern app would not know
        if channel.shared:
            lines = b""
            if call.route is not None:
                self._audience.join(exchange)
        else:
            lines = _mirrored(call.method, call.name) + self._hop.headers(call)
            if call.route is not None and call.route.mirrors:
                lines += headers.mirror_lines(call.route.mirrors, call.params)
        try:
            await exchange.send(jsonrpc.request(exchange.id, call.method, params), lines)
            return exchange.outcome(await exchange.first())
        finally:
            exchange.close()
            if channel.shared:
                self._leave(exchange)

    def _leave(self, exchange: Exchange) -> None:
        self._audience.calls.pop(exchange, None)
        if not exchange.settled and exchange.call.method != names.DISCOVER:
            self._hop.chores.start(self._cancel(exchange))

    async def _cancel(self, exchange: Exchange) -> None:
        with suppress(Outage):
            notice = jsonrpc.notification(names.CANCELLED, {"requestId": exchange.id})
            await self._channel.tell(exchange.call, notice, b"")

    def hear_stray(self, _: Exchange | None, message: Message) -> None:
        if message.id is UNSET:
            self._hop.hear(self._audience.pick() if message.method == names.LOG else None, message)

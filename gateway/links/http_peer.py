"""An app that speaks HTTP or ZAP: remote, on a Unix socket, or started by the door."""

import asyncio
from collections import Counter
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from time import monotonic
from urllib.parse import urlsplit

import msgspec

from gateway.config.schema import App
from gateway.links.channel import Channel
from gateway.links.era import is_modern
from gateway.links.hop import Hop
from gateway.links.http import HttpChannel, fixed_lines, pool_to
from gateway.links.launching import awake, keeper_of, launch_of
from gateway.links.legacy import Legacy, told
from gateway.links.modern import Modern
from gateway.links.streams import SseChannel, request_target
from gateway.protocol import names
from gateway.protocol.calls import NOBODY, Call, Caller, Handler, Outcome
from gateway.protocol.faults import Code, Fault, Outage, Reason
from gateway.runtime.recent import Recent
from gateway.supervisor.children import Child, StartFailed
from gateway.wire.dialling import to_socket
from gateway.wire.http1 import Http1
from gateway.wire.pool import Pool
from gateway.wire.zap import Zap


def _spelled(hop: Hop) -> bytes:
    """The same for equal settings, however the file wrote them."""
    return msgspec.json.encode((hop.name, msgspec.convert(msgspec.to_builtins(hop.app), App)), order="deterministic")


class HttpPeer:
    def __init__(self, hop: Hop) -> None:
        self._hop = hop
        app = hop.app
        self._socket = app.socket or (hop.door.nursery.socket_path(_spelled(hop)) if app.run else "")
        if self._socket:
            self.pool = Pool(partial(to_socket, self._socket), Zap if app.wire == "zap" else Http1)
            self.host, target = "localhost:80", b"/sse" if app.type == "sse" else b"/mcp"  # the Python SDK wants a port
        else:
            self.pool, self.host = pool_to(app.url)
            target = request_target(*urlsplit(app.url)[2:4])
        self._channel = HttpChannel(self.pool, target, fixed_lines(self.host, app.headers))
        self._modern = Modern(self._channel, hop).request
        parent = hop.door.parent  # a session has state, so workers share the one that their parent holds
        self._legacy: Handler = self._in_session if parent is None else partial(parent, hop.name)
        self._era: Handler | None = None
        self._sessions: Recent[tuple[Caller, bytes, bytes], Legacy] = Recent(hop.config.server.max_sessions)
        self._expiring = False
        self.keeper = keeper_of(hop, self._start) if app.run else None

    @property
    def ready(self) -> Handler | None:
        return self._era if self.keeper is None or self.keeper.contact else None

    async def reach(self, call: Call) -> Handler:
        if self.keeper is not None:
            await awake(self.keeper)
        return self._era or self._probe_first

    async def _probe_first(self, call: Call) -> Outcome:
        era = self._era or await self._probe(call)
        return Outcome({}) if call.method == names.DISCOVER and era is self._modern else await era(call)

    def after(self, fault: Fault, asked: Handler) -> Handler | None:
        if isinstance(fault, Outage) and fault.reason is Reason.UNREACHABLE:
            self._era = None  # it may come back as something else
        refused = fault.app_status == 400 or fault.kind is Code.UNSUPPORTED_VERSION
        return (
            partial(self._in_another_era, fault, asked) if refused and asked in (self._modern, self._legacy) else None
        )

    async def _in_another_era(self, fault: Fault, known: Handler, call: Call) -> Outcome:
        """Only a request that was refused, by an app that has since changed its era, is sent again."""
        era = known
        with suppress(Fault):
            era = await self._probe(call)
        if era is known:
            raise fault
        return await era(call)

    async def _probe(self, call: Call) -> Handler:
        modern, target = False, self._channel.target
        if self._hop.app.type != "sse":
            try:
                modern = await is_modern(Modern(self._channel, self._hop), self._hop, call)
            except Outage as outage:
                outage.delivered = False
                if self._channel.target == target:
                    raise
                modern = await is_modern(Modern(self._channel, self._hop), self._hop, call)  # it was redirected
        self._era = self._modern if modern else self._legacy
        return self._era

    async def greet_again(self, call: Call) -> Outcome:
        if self._era is self._modern:
            await is_modern(Modern(self._channel, self._hop), self._hop, call)
        elif self._era == self._in_session:
            await self._session_for(call).session.greet_again(call)
        return Outcome({})

    async def _in_session(self, call: Call) -> Outcome:
        return await self._session_for(call).request(call)

    def _session_for(self, call: Call) -> Legacy:
        key = (call.caller, told(bytes(call.capabilities)), self._hop.forwarded(call))
        return self._sessions.use(key) or self._sessions.put(key, self._new_session(key[1]))

    def _new_session(self, capabilities: bytes) -> Legacy:
        if len(self._sessions) >= self._hop.config.server.max_sessions:  # whoever holds the most makes room
            ((holder, _),) = Counter(key[0] for key in self._sessions).most_common(1)
            self._sessions.pop(next(key for key in self._sessions if key[0] == holder)).session.close()
        if not self._expiring:
            self._expiring = True
            self._hop.chores.start(self._expire_sessions())
        channel: Channel = self._channel
        if self._hop.app.type == "sse":
            channel = SseChannel(self._channel, "http://app", self._hop.output.line)
        return Legacy(channel, self._hop, capabilities)

    async def _expire_sessions(self) -> None:
        life = self._hop.config.server.session_keep_alive_secs
        while True:
            await asyncio.sleep(life / 4)
            for key, legacy in list(self._sessions.items()):
                if key[0] is not NOBODY and not legacy.in_use and legacy.used < monotonic() - life:
                    self._sessions.pop(key).session.close()

    async def _start(self, stack: AsyncExitStack) -> tuple[Child, bool]:
        if await self._accepts():
            raise StartFailed(f"cannot start: another process listens on {self._socket}")
        try:
            if Path(self._socket).is_socket():
                Path(self._socket).unlink()
            launch = launch_of(self._hop, self._socket)
        except OSError as error:
            raise StartFailed(f"cannot start: {error}") from None
        child = await stack.enter_async_context(self._hop.door.nursery.child(launch, self._hop.output))
        while not await self._accepts():
            if not child.running:
                raise StartFailed(f"{await child.exit()} before it listened")
            await asyncio.sleep(0.02)
        self._era = None
        for legacy in self._sessions.values():
            legacy.session.expire(legacy.session.generation)
        return child, True

    async def _accepts(self) -> bool:
        try:
            transport, _ = await asyncio.get_running_loop().create_unix_connection(asyncio.Protocol, self._socket)
        except OSError:
            return False
        transport.close()
        return True

    def part(self) -> None:
        while self._sessions:
            self._sessions.popitem()[1].session.close()

    async def close(self) -> None:
        await self.pool.close()

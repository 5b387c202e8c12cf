"""An app that the door starts and talks to on stdin and stdout."""

import asyncio
from contextlib import AsyncExitStack
from functools import partial
from time import monotonic

from gateway.links.era import meet_on_stdio
from gateway.links.hop import Hop
from gateway.links.launching import awake, keeper_of, launch_of
from gateway.links.legacy import Legacy, told
from gateway.links.modern import Modern
from gateway.links.streams import StdioChannel
from gateway.protocol import names
from gateway.protocol.calls import NOBODY, Call, Caller, Handler, Outcome
from gateway.protocol.faults import Fault, Outage, Reason
from gateway.supervisor.children import Child, StartFailed
from gateway.supervisor.keeper import Keeper, State
from gateway.wire.cork import Cork

PROCESSES_FOR_A_CLIENT = 4  # one caller with one set of capabilities
PROCESSES_FOR_A_CALLER = 8
PROCESSES_FOR_AN_APP = 64

Adapter = Modern | Legacy


async def _start(hop: Hop, capabilities: bytes, stack: AsyncExitStack, *, probe: bool) -> tuple[Child, Adapter]:
    channel = StdioChannel(hop.output.line)
    async with AsyncExitStack() as attempt:
        child = await attempt.enter_async_context(hop.door.nursery.child(launch_of(hop), hop.output, channel.feed))
        channel.stdin = Cork(child.stdin)
        attempt.callback(channel.end, Reason.EXITED, "was stopped")

        async def report_exit() -> None:
            channel.end(Reason.EXITED, await child.exit())

        hop.chores.start(report_exit())
        adapter: Adapter = Legacy(channel, hop, capabilities)
        try:
            if probe:
                adapter = await meet_on_stdio(Modern(channel, hop), Legacy(channel, hop, capabilities), hop)
            else:
                await adapter.request(Call(names.DISCOVER, NOBODY))
        except Fault as fault:
            exited = isinstance(fault, Outage) and fault.reason is Reason.EXITED
            if not (probe and exited) or child.was_killed:  # that says nothing about its era
                raise StartFailed(await child.exit() if exited else f"refused the handshake: {fault.message}") from None
        else:
            if isinstance(adapter, Modern):
                channel.strays = adapter.hear_stray
            stack.push_async_exit(attempt.pop_all())
            return child, adapter
    return await _start(hop, capabilities, stack, probe=False)  # the Python SDK 1.6 exits on a method it does not know


class _OwnProcesses:
    """One caller's processes of an interactive app. A call has one to itself, so a question there is that call's."""

    def __init__(self, peer: "StdioPeer", caller: Caller, capabilities: bytes) -> None:
        self.caller = caller
        self._peer = peer
        self._capabilities = capabilities
        self._freed = asyncio.Event()
        self.keepers: list[Keeper[Adapter]] = []
        self.used = monotonic()

    @property
    def in_use(self) -> bool:
        return any(not keeper.settled or _busy(keeper) for keeper in self.keepers)

    async def first(self) -> Adapter:
        self.used = monotonic()
        self.keepers = [keeper for keeper in self.keepers if keeper.state is not State.DOWN]
        if not self.keepers and not self._grow():
            raise Outage(Reason.OVERLOADED, "already runs as many processes as it may, for this caller or for all")
        return await awake(self.keepers[0])

    def _grow(self) -> bool:
        if len(self.keepers) >= PROCESSES_FOR_A_CLIENT or not self._peer.make_room(self):
            return False
        hop = self._peer.hop
        keeper = keeper_of(hop, partial(_start, hop, self._capabilities, probe=False), shared=False)
        self.keepers.append(keeper)
        keeper.launch()
        hop.chores.start(keeper.wake()).add_done_callback(lambda _: self._freed.set())
        return True

    async def request(self, call: Call) -> Outcome:
        makes_task = "task" in call.params or call.method in names.TASK_METHODS  # tasks live in the first process
        grown = False
        while True:
            for keeper in self.keepers[:1] if makes_task else self.keepers:
                legacy = keeper.contact
                if isinstance(legacy, Legacy) and not legacy.audience.calls:
                    legacy.freed = self._freed.set
                    return await legacy.request(call)
            grown = grown or (not makes_task and self._grow())
            self._freed.clear()
            await self._freed.wait()
            await self.first()

    async def stop(self) -> None:
        await asyncio.gather(*(keeper.stop() for keeper in self.keepers))


def _busy(keeper: Keeper[Adapter]) -> bool:
    return isinstance(keeper.contact, Legacy) and keeper.contact.in_use


class StdioPeer:
    def __init__(self, hop: Hop) -> None:
        self.hop = hop
        self.keeper = keeper_of(hop, self._start_shared)
        self._own: dict[tuple[Caller, bytes], _OwnProcesses] = {}
        self._stopping: set[asyncio.Task[None]] = set()
        if hop.app.interactive:
            hop.chores.start(self._expire())

    async def _start_shared(self, stack: AsyncExitStack) -> tuple[Child, Adapter]:
        # Roots stay out: the filesystem server would take them in place of its allowed directories.
        capabilities = told(bytes(self.hop.door.sole_client or b"{}"), roots=False)
        return await _start(self.hop, capabilities, stack, probe=True)

    @property
    def ready(self) -> Handler | None:
        adapter = self.keeper.contact
        return None if adapter is None or self.hop.app.interactive else adapter.request

    async def reach(self, call: Call) -> Handler:
        adapter = self.keeper.contact or await awake(self.keeper)
        if self.hop.app.interactive and isinstance(adapter, Legacy):
            capabilities = told(bytes(call.capabilities))
            if capabilities != b"{}" and not self.keeper.closed:
                key = call.caller, capabilities
                own = self._own.setdefault(key, _OwnProcesses(self, *key))
                try:
                    adapter = await own.first()
                finally:
                    if not own.keepers:
                        self._own.pop(key, None)
                if call.method in names.ASKING_METHODS:
                    return own.request
        return adapter.request

    def make_room(self, asking: _OwnProcesses) -> bool:
        pools = {key: own for key, own in self._own.items() if own.caller == asking.caller}
        if sum(len(own.keepers) for own in pools.values()) < PROCESSES_FOR_A_CALLER:
            pools = self._own
            if sum(len(own.keepers) for own in pools.values()) < PROCESSES_FOR_AN_APP:
                return True
        idle = [key for key, own in pools.items() if own is not asking and own.keepers and not own.in_use]
        if idle:
            self._retire(min(idle, key=lambda key: self._own[key].used))
        return bool(idle)

    def _retire(self, key: tuple[Caller, bytes]) -> None:
        task = asyncio.create_task(self._own.pop(key).stop())
        self._stopping.add(task)
        task.add_done_callback(self._stopping.discard)

    async def _expire(self) -> None:
        life = self.hop.config.server.session_keep_alive_secs
        while True:
            await asyncio.sleep(life / 4)
            for key, own in list(self._own.items()):
                if not own.in_use and own.used < monotonic() - life:
                    self._retire(key)

    def part(self) -> None:
        for key in list(self._own):
            self._retire(key)

    async def close(self) -> None:
        await asyncio.gather(*self._stopping)

"""`--workers N`: the parent's side. Workers accept on the parent's socket, and get their config from it."""

import asyncio
import socket
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from gateway import CommandError
from gateway.cli.running import Running
from gateway.cluster.hub import Hub
from gateway.cluster.place import Place, new_node
from gateway.config.schema import Config
from gateway.guards.ledger import SharedLedger
from gateway.runtime.bus import Note
from gateway.runtime.chores import Backoff, Chores
from gateway.runtime.log import log

BRIEFING, SERVING, STARTED, RELOAD, DRAINED = "briefing", "serving", "started", "reload", "drained"


class Briefing(msgspec.Struct):
    config: bytes
    address: str
    directory: str
    processes: int


def pack(config: Config) -> bytes:
    return msgspec.msgpack.encode(config, enc_hook=str)


def unpack(data: bytes) -> Config:
    return msgspec.msgpack.decode(data, type=Config, dec_hook=lambda kind, value: Path(value))


class Crew:
    def __init__(self, size: int, listener: socket.socket) -> None:
        self._size = size
        self._listener = listener
        self._shared = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the crew)
        self._board = tempfile.TemporaryFile()  # noqa: SIM115 (where the workers take turns)
        self._ledger = SharedLedger(self._shared.fileno(), size + 1, 0)
        self._hub = Hub(new_node())
        self._running: dict[int, asyncio.subprocess.Process] = {}
        self._serving: set[bytes] = set()
        self._drained: set[int] = set()
        self._chores = Chores()
        self._draining = False
        self._failed = False
        self.place = Place(self._hub.bus.node, self._ledger, self._hub.bus)

    async def start(self, door: Running, address: str) -> None:
        """Returns once every worker serves."""
        gateway, bus = door.gateway, self._hub.bus

        async def brief(payload: bytes, note: Note) -> bytes:
            briefing = Briefing(pack(gateway.config), address, gateway.nursery.directory, self._size + 1)
            return msgspec.msgpack.encode(briefing)

        async def serving(payload: bytes, note: Note) -> bytes:
            self._serving.add(payload)
            return pack(gateway.config)  # it may have been reloaded meanwhile

        async def started(payload: bytes, note: Note) -> bytes:
            while not gateway.roster.settled:
                await asyncio.sleep(0.02)
            return b""

        async def drained(payload: bytes, note: Note) -> bytes:
            """Workers leave together: one that is done may hold what another's call still needs."""
            self._drained.add(int(payload))
            while self._draining and not self._drained.issuperset(self._running):
                await asyncio.sleep(0.02)
            return b""

        for topic, server in ((BRIEFING, brief), (SERVING, serving), (STARTED, started), (DRAINED, drained)):
            bus.serve(topic, server)
        for number in range(1, self._size + 1):
            self._chores.start(self._keep(number))
        while len(self._serving) < self._size and not door.stop.asked.is_set():
            if self._failed:
                raise CommandError("a worker could not start")
            await asyncio.sleep(0.01)

    async def _keep(self, number: int) -> None:
        backoff = Backoff(0.1, 5)
        while not self._draining:
            node, (ours, theirs) = new_node(), socket.socketpair()
            descriptors = theirs.fileno(), self._listener.fileno(), self._shared.fileno(), self._board.fileno()
            await self._hub.add(node, ours)
            with theirs:
                # In a session of its own, so that Ctrl-C reaches the parent alone, which then drains them in order.
                process = self._running[number] = await asyncio.create_subprocess_exec(
                    *(sys.executable, "-P", "-m", "gateway.cli.worker", node, self.place.node),
                    *map(str, (number, *descriptors)),
                    pass_fds=descriptors,
                    stdin=asyncio.subprocess.DEVNULL,
                    start_new_session=True,
                )
            if self._draining:  # it began while this one was being launched
                process.kill()
            status = await process.wait()
            del self._running[number]
            self._drained.discard(number)
            self._ledger.strike(number)
            if not self._draining:
                self._failed = True
                log.error("a worker ended, and is replaced", worker=number, status=status)
                await backoff.pause()

    def reload(self, config: Config) -> None:
        self._hub.bus.tell(RELOAD, pack(config))

    def _signal(self, send: Callable[[asyncio.subprocess.Process], None]) -> None:
        for process in self._running.values():
            with suppress(ProcessLookupError):
                send(process)

    def drain(self) -> Callable[[], object]:
        """Returns the test of whether any is still at work."""
        self._draining = True
        self._signal(asyncio.subprocess.Process.terminate)
        return self._running.__len__

    async def close(self) -> None:
        self.drain()  # to a worker that is draining, a second signal says to end now
        await self._chores.settle(timeout=10)
        self._signal(asyncio.subprocess.Process.kill)
        await self._chores.settle(timeout=1)
        await self._chores.close()

"""One worker of `fleetdoor serve --workers N`. It ends with its parent."""

import asyncio
import signal
import socket
import sys
from contextlib import suppress

import msgspec

from gateway import CommandError
from gateway.cli import collect_rarely, workers
from gateway.cli.running import Running, Stop, join_cluster, run
from gateway.cli.terminal import complain
from gateway.cluster.hub import Spoke
from gateway.cluster.place import Place
from gateway.cluster.turns import Turns
from gateway.guards.ledger import SharedLedger
from gateway.runtime.bus import Gone, Note


async def _work(node: str, parent: str, number: int, line: int, listener: int, shared: int, board: int) -> None:
    stop = Stop()

    def orphaned() -> None:
        stop.asked.set()
        stop.insisted = True

    spoke = Spoke(node, parent, orphaned)
    await spoke.connect(socket.socket(fileno=line))
    bus = spoke.bus
    briefing = msgspec.msgpack.decode(await bus.ask(parent, workers.BRIEFING, b""), type=workers.Briefing)
    config = workers.unpack(briefing.config)
    place = Place(node, SharedLedger(shared, briefing.processes, number), bus, parent, briefing.directory)
    await join_cluster(config, place)
    door = Running(config, briefing.address, place, stop)

    async def reload(payload: bytes, note: Note | None = None) -> bytes:
        door.gateway.reload(workers.unpack(payload))
        return b""

    async def wait_for(topic: str) -> None:
        while not stop.insisted:
            with suppress(Gone):  # a parent that was only slow is asked again
                await bus.ask(parent, topic, b"%d" % number)
                return
            await asyncio.sleep(0.1)

    try:
        bus.serve(workers.RELOAD, reload)
        door.has_started = door.chores.start(wait_for(workers.STARTED)).done
        door.gateway.start()
        server, turns = door.serve_clients(None), Turns(board, briefing.processes, number)
        door.chores.start(turns.accept(socket.socket(fileno=listener), server.adopt))
        await reload(await bus.ask(parent, workers.SERVING, node.encode()))
        await stop.asked.wait()
        await door.drain()
        others = door.chores.start(wait_for(workers.DRAINED))
        await door.drain(lambda: not others.done())
    finally:
        await door.close()


if __name__ == "__main__":
    collect_rarely()
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # the parent reloads, and passes the config on
    try:
        with suppress(Gone):
            run(_work(sys.argv[1], sys.argv[2], *map(int, sys.argv[3:])))
    except CommandError as error:
        complain(str(error))
        sys.exit(2)

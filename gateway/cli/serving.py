"""Running a door, from its first socket to its last child."""

import asyncio
import gc
import signal
import socket
from collections.abc import Callable, Coroutine
from contextlib import ExitStack, suppress
from typing import Any

import uvloop
from msgspec.structs import replace

from gateway.app import Gateway
from gateway.cli import banner, listening
from gateway.config.address import parse_address
from gateway.config.schema import Config
from gateway.doors.front import Front
from gateway.doors.http import Endpoint
from gateway.doors.replies import Asgi
from gateway.doors.requests import Visitor
from gateway.doors.server import HttpServer
from gateway.doors.stdio import StdioDoor
from gateway.protocol.calls import EVERYTHING, LOCAL_ADMIN
from gateway.runtime import log as logging
from gateway.runtime.chores import Chores
from gateway.runtime.log import log


class _Stop:
    """The first signal drains. The second ends the wait."""

    def __init__(self) -> None:
        self.asked = asyncio.Event()
        self._insisted = False
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._on_signal)

    def _on_signal(self) -> None:
        self._insisted = self.asked.is_set()
        self.asked.set()

    async def drain(self, busy: Callable[[], object], seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while busy() and not self._insisted:
                    await asyncio.sleep(0.02)


def _run(door: Coroutine[Any, Any, None]) -> None:
    logging.configure()
    listening.raise_descriptor_limit()
    gc.freeze()  # what is imported lives for ever, and need not be traversed
    gc.set_threshold(20_000)
    uvloop.run(door)


def serve(config: Config) -> None:
    _run(_serve(config))


async def _serve(config: Config) -> None:
    stop, chores = _Stop(), Chores()
    with ExitStack() as stack:
        address = parse_address(config.server.listen)
        public = stack.enter_context(listening.listen_on(address))
        if not address.socket:
            address = address._replace(port=public.getsockname()[1])
        gateway = Gateway(config, str(address))
        endpoint = Endpoint(gateway.handler, config.server)

        def front(config: Config) -> Asgi:
            return Front(config, endpoint, gateway.id, lambda: gateway.settled and not endpoint.draining).serve

        servers: dict[HttpServer, socket.socket] = {HttpServer(front(config)): public}
        if admin := stack.enter_context(listening.admin_socket(config.state_dir)):
            local = replace(config.server, listen="unix:admin", allowed_hosts=[])
            servers[HttpServer(front(replace(config, server=local)))] = admin
        else:
            log.warning("another door has this state directory's socket: commands with no URL will reach that one")
        running = [asyncio.create_task(server.serve([listener])) for server, listener in servers.items()]
        try:
            gateway.start()
            log.info("listening", address=str(address), path=config.server.base_path)
            chores.start(endpoint.sessions.expire())
            chores.start(banner.show(gateway, address))
            await stop.asked.wait()
            log.info("draining")
            endpoint.draining = True
            gateway.fleet.subscriptions.close()
            await stop.drain(lambda: any(s.is_busy for s in servers), config.server.drain_timeout)
        finally:
            await chores.close()
            await gateway.close()  # a call that is still in flight now ends with word that it may have run
            for server in servers:
                server.should_exit = True
            await asyncio.wait(running)


def stdio(config: Config) -> None:
    _run(_stdio(config))


async def _stdio(config: Config) -> None:
    stop, gateway = _Stop(), Gateway(config, "stdio")
    door = StdioDoor(gateway.handler, config.server, Visitor(LOCAL_ADMIN, EVERYTHING), gateway.start)
    try:
        door.start(stop.asked.set)
        await stop.asked.wait()
        gateway.fleet.subscriptions.close()
        await stop.drain(lambda: len(door.requests), config.server.drain_timeout)
    finally:
        await gateway.close()
        await door.close()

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

from gateway import console
from gateway.app import Gateway
from gateway.cli import banner, listening, reloading
from gateway.config.address import Address, parse_address
from gateway.config.schema import Auth, Config, Server, Tls
from gateway.doors.entrances import Entrance, ForApps, Local, Public
from gateway.doors.front import Behind, Front
from gateway.doors.http import Endpoint
from gateway.doors.network import Network
from gateway.doors.requests import Visitor
from gateway.doors.server import HttpServer
from gateway.doors.stdio import StdioDoor
from gateway.protocol.calls import LOCAL_ADMIN
from gateway.runtime import log as logging
from gateway.runtime.chores import Chores
from gateway.runtime.log import log

Load = Callable[[], Config]

_ON_A_SOCKET = Server(listen="unix:private")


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


class _Running:
    """A gateway with its HTTP servers, and the reloading of its config."""

    def __init__(self, config: Config, address: str, load: Load, sockets: ExitStack) -> None:
        self.gateway = gateway = Gateway(config, address)
        self.chores = Chores()
        self.stop = _Stop()
        self._load = load
        self._sockets = sockets
        self._servers: dict[HttpServer, asyncio.Task[None]] = {}
        self._serves_apps = False
        self._endpoints: list[Endpoint] = []
        self._draining = False
        self._other_routes = console.OtherRoutes(gateway)

    def serve(self, listener: socket.socket, entrance: Entrance, server: Server, tls: Tls | None = None) -> None:
        gateway = self.gateway
        endpoint = Endpoint(gateway.mcp, gateway.config.server)
        behind = Behind(
            gateway.config,
            gateway.id,
            endpoint,
            gateway.views,
            self._other_routes.serve,
            console.OPEN_PAGES,
            gateway.journal,
            self._is_ready,
        )
        http = HttpServer(Front(behind, Network(server), entrance).serve, tls)
        self._servers[http] = asyncio.create_task(http.serve([listener]))
        self.chores.start(endpoint.sessions.expire())
        if not isinstance(entrance, ForApps):  # an app may need the door to finish a call that is being drained
            self._endpoints.append(endpoint)

    def _is_ready(self) -> bool:
        return self.gateway.settled and not self._draining and not self.gateway.journal.broken

    def _serve_apps(self) -> None:
        gateway = self.gateway
        if gateway.delegation.apps and not self._serves_apps:
            self._serves_apps = True
            listener = self._sockets.enter_context(listening.listen_on(Address(socket=gateway.apps_socket)))
            self.serve(listener, ForApps(gateway.delegation, gateway.identity), _ON_A_SOCKET)

    def _reload(self, config: Config) -> None:
        self.gateway.reload(config)
        self._serve_apps()

    async def until_stopped(self, also_busy: Callable[[], object] = bool) -> None:
        self._serve_apps()
        self.chores.start(reloading.watch(self.gateway.config, self._load, self._reload))
        await self.stop.asked.wait()
        log.info("draining")
        self._draining = True
        for endpoint in self._endpoints:
            endpoint.draining = True
        self.gateway.fleet.subscriptions.close()
        seconds = self.gateway.config.server.drain_timeout
        await self.stop.drain(lambda: also_busy() or any(server.is_busy for server in self._servers), seconds)

    async def close(self) -> None:
        await self.chores.close()
        await self.gateway.stop_apps()  # a call that is still in flight now ends with word that it may have run
        for server in self._servers:
            server.should_exit = True
        await asyncio.gather(*self._servers.values())
        await self.gateway.close()


def _run(door: Coroutine[Any, Any, None]) -> None:
    logging.configure()
    listening.raise_descriptor_limit()
    gc.freeze()  # what is imported lives for ever, and need not be traversed
    gc.set_threshold(20_000)
    uvloop.run(door)


def serve(config: Config, load: Load) -> None:
    _run(_serve(config, load))


async def _serve(config: Config, load: Load) -> None:
    with ExitStack() as sockets:
        address = parse_address(config.server.listen)
        public = sockets.enter_context(listening.listen_on(address))
        if not address.socket:
            address = address._replace(port=public.getsockname()[1])
        door = _Running(config, str(address), load, sockets)
        gateway = door.gateway
        try:
            door.serve(
                public, Public(gateway.identity) if gateway.identity else Local(), config.server, config.server.tls
            )
            if admin := sockets.enter_context(listening.admin_socket(config.state_dir)):
                door.serve(admin, Local(), _ON_A_SOCKET)
            else:
                log.warning("another door has this state directory's socket: commands with no URL will reach that one")
            gateway.start()
            log.info("listening", address=str(address), path=config.server.base_path)
            door.chores.start(banner.show(gateway, address))
            await door.until_stopped()
        finally:
            await door.close()


def stdio(load: Load) -> None:
    def for_one_client() -> Config:
        return replace(load(), auth=Auth(mode="none"))

    _run(_stdio(for_one_client(), for_one_client))


async def _stdio(config: Config, load: Load) -> None:
    with ExitStack() as sockets:
        door = _Running(config, "stdio", load, sockets)
        pipes = StdioDoor(door.gateway.handler, config.server, Visitor(LOCAL_ADMIN), door.gateway.start)
        try:
            pipes.start(door.stop.asked.set)
            await door.until_stopped(lambda: len(pipes.requests))
        finally:
            await door.close()
            await pipes.close()

"""One process of a door: a gateway with its HTTP servers, from their start to the end of the drain."""

import asyncio
import gc
import signal
import socket
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

import uvloop

from gateway import console, extra
from gateway.app import Gateway
from gateway.cli import listening
from gateway.cluster.place import Place
from gateway.config.schema import Config, Server
from gateway.doors.entrances import Entrance, ForApps, Public
from gateway.doors.front import Behind, Front
from gateway.doors.http import Endpoint
from gateway.doors.network import Network
from gateway.doors.server import HttpServer
from gateway.runtime import log as logging
from gateway.runtime.chores import Chores
from gateway.runtime.heap import keep_small
from gateway.store.state import secret_of

_ON_A_SOCKET = Server(listen="unix:private")


def run(door: Coroutine[Any, Any, None]) -> None:
    logging.configure()
    listening.raise_descriptor_limit()
    gc.freeze()  # what is imported lives for ever, and need not be traversed
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        keep_small(runner.get_loop())
        runner.run(door)


class Stop:
    """The first signal drains. The second ends the wait."""

    def __init__(self) -> None:
        self.asked = asyncio.Event()
        self.insisted = False
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self.ask)

    def ask(self) -> None:
        self.insisted = self.asked.is_set()
        self.asked.set()


async def join_cluster(config: Config, place: Place) -> None:
    if config.cluster is not None:
        with extra("cluster"):
            from gateway.cluster.redis import RedisLink

        place.redis = RedisLink(config.cluster.redis, place.node, secret_of(config).key("bus"))
        await place.redis.first_try()


class Running:
    def __init__(self, config: Config, address: str, place: Place, stop: Stop) -> None:
        self.gateway = Gateway(config, address, place)
        self.chores = Chores()
        self.stop = stop
        self.has_started: Callable[[], bool] = lambda: self.gateway.roster.settled
        self._servers: dict[HttpServer, asyncio.Task[None]] = {}
        self._for_apps: Endpoint | None = None
        self._drained: list[Endpoint] = []
        self._other_routes = console.OtherRoutes(self.gateway)

    def serve_clients(self, listener: socket.socket | None) -> HttpServer:
        """With no listener, the server is to be handed its connections."""
        identity = self.gateway.identity
        self._drained.append(self._serve(listener, Public(identity) if identity else self.gateway.local, public=True))
        return next(reversed(self._servers))

    def serve_admin(self, listener: socket.socket) -> None:
        self._drained.append(self._serve(listener, self.gateway.local, public=False))

    def serve_apps(self, listener: socket.socket) -> None:
        """It goes on during a drain: an app may need the door to finish a call."""
        self._for_apps = self._serve(listener, ForApps(self.gateway.delegation, self.gateway.identity), public=False)

    def _serve(self, listener: socket.socket | None, entrance: Entrance, *, public: bool) -> Endpoint:
        gateway, config = self.gateway, self.gateway.config
        endpoint = Endpoint(gateway.mcp, config.server, gateway.place.peers if public else None, gateway.seal)
        routes = gateway.views, self._other_routes.serve, console.OPEN_PAGES
        behind = Behind(config, gateway.id, endpoint, *routes, gateway.meter, self._is_ready)
        server = config.server if public else _ON_A_SOCKET
        http = HttpServer(Front(behind, Network(server), entrance).serve, server.tls)
        self._servers[http] = asyncio.create_task(http.serve([listener] if listener else []))
        self.chores.start(endpoint.sessions.expire())
        return endpoint

    def _is_ready(self) -> bool:
        return self.has_started() and not self.stop.asked.is_set() and not self.gateway.journal.broken

    def _is_busy(self) -> bool:
        redis = self.gateway.place.redis
        return any(server.is_busy for server in self._servers) or bool(redis and redis.bus.is_serving("call"))

    async def drain(self, also_busy: Callable[[], object] = bool) -> None:
        for endpoint in self._drained:
            endpoint.draining = True
        self.gateway.fleet.subscriptions.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(self.gateway.config.server.drain_timeout):
                while (also_busy() or self._is_busy()) and not self.stop.insisted:
                    await asyncio.sleep(0.02)

    async def close(self) -> None:
        if self._for_apps is not None:
            self._for_apps.draining = True
        for endpoint in self._drained:
            endpoint.sessions.stop_asking()
        await self.chores.close()
        await self.gateway.stop_apps()  # a call that is still in flight now ends with word that it may have run
        await asyncio.gather(*(server.stop() for server in self._servers), *self._servers.values())
        await self.gateway.close()

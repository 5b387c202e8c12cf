"""`serve` and `stdio`: the process that owns the apps."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack, ExitStack

from msgspec.structs import replace

from gateway.cli import banner, listening, reloading
from gateway.cli.running import Running, Stop, join_cluster, run
from gateway.cli.workers import Crew
from gateway.cluster.place import Place
from gateway.config.address import Address, parse_address
from gateway.config.rules import check_files
from gateway.config.schema import Auth, Config
from gateway.doors.requests import Visitor
from gateway.doors.stdio import StdioDoor
from gateway.runtime.log import log

Load = Callable[[], Config]


def _keep_current(door: Running, load: Load, stack: AsyncExitStack, also: Callable[[Config], None] | None) -> None:
    """Follows the config's changes."""
    gateway, serves_apps = door.gateway, False

    def open_for_apps() -> None:
        nonlocal serves_apps
        if gateway.delegation.apps and not serves_apps:
            serves_apps = True
            door.serve_apps(stack.enter_context(listening.listen_on(Address(socket=gateway.apps_socket))))

    def apply(config: Config) -> None:
        gateway.reload(config)
        open_for_apps()
        if also is not None:
            also(gateway.config)

    open_for_apps()
    door.chores.start(reloading.watch(gateway.config, load, apply, door.stop.ask))


def _take_admin_socket(door: Running, sockets: AsyncExitStack) -> bool:
    with ExitStack() as attempt:
        if admin := attempt.enter_context(listening.admin_socket(door.gateway.config.state_dir)):
            sockets.push(attempt.pop_all())
            door.serve_admin(admin)
        return admin is not None


async def _await_admin_socket(door: Running, sockets: AsyncExitStack) -> None:
    while not _take_admin_socket(door, sockets):
        await asyncio.sleep(0.5)


def serve(config: Config, load: Load, workers: int) -> None:
    check_files(config.server)
    run(_serve(config, load, workers))


async def _serve(config: Config, load: Load, workers: int) -> None:
    stop = Stop()
    async with AsyncExitStack() as sockets:
        address = parse_address(config.server.listen)
        public = sockets.enter_context(listening.listen_on(address))
        if not address.socket:
            address = address._replace(port=public.getsockname()[1])
        crew = Crew(workers, public) if workers > 1 else None
        place = crew.place if crew else Place()
        await join_cluster(config, place)
        door = Running(config, str(address), place, stop)
        try:
            if not _take_admin_socket(door, sockets):
                log.warning("another door has this state directory's socket: commands with no URL will reach that one")
                door.chores.start(_await_admin_socket(door, sockets))
            _keep_current(door, load, sockets, crew.reload if crew else None)
            door.gateway.start()
            if crew is None:
                door.serve_clients(public)
            else:
                await crew.start(door, str(address))
            log.info("listening", address=str(address), path=config.server.base_path)
            door.chores.start(banner.show(door.gateway, address))
            await stop.asked.wait()
            log.info("draining")
            await door.drain(crew.drain() if crew else bool)
        finally:
            if crew is not None:
                await crew.close()
            await door.close()


def stdio(load: Load) -> None:
    def for_one_client() -> Config:
        return replace(load(), auth=Auth(mode="none"))

    run(_stdio(for_one_client(), for_one_client))


async def _stdio(config: Config, load: Load) -> None:
    async with AsyncExitStack() as sockets:
        door = Running(config, "stdio", Place(), Stop())
        visitor = Visitor(door.gateway.local.caller)
        pipes = StdioDoor(door.gateway.handler, config.server, visitor, door.gateway.start)
        try:
            _keep_current(door, load, sockets, lambda _: setattr(visitor, "caller", door.gateway.local.caller))
            pipes.start(door.stop.asked.set)
            await door.stop.asked.wait()
            await door.drain(lambda: len(pipes.requests))
        finally:
            await door.close()
            await pipes.close()

"""The only place that wires the stages together."""

import asyncio
import hashlib
import os
import socket

from msgspec import Raw

from gateway.config.schema import Config, ConfigError
from gateway.federation.changes import Changes
from gateway.federation.fleet import Fleet
from gateway.federation.member import Member
from gateway.links.hop import Door
from gateway.links.launching import VIA_VARIABLE
from gateway.links.link import Link
from gateway.protocol.calls import Handler
from gateway.protocol.seal import Seal
from gateway.store.secret import Secret
from gateway.supervisor.children import Nursery


class Gateway:
    def __init__(self, config: Config, address: str) -> None:
        """`address` is where this door is reached. With the machine and the config it tells doors apart."""
        self.config = config
        self.id = hashlib.sha256(f"{socket.gethostname()} {config.path.resolve()} {address}".encode()).hexdigest()[:16]
        ancestors = tuple(filter(None, os.environ.get(VIA_VARIABLE, "").split(",")))
        if self.id in ancestors:
            raise ConfigError(f"{config.path}: the doors form a loop: this door was launched by itself")
        secret = Secret(config.state_dir)
        changes = Changes(self.id)
        self._door = Door(self.id, ancestors, Nursery(config.server.max_starts), changes.announce)
        self.links = [Link(name, config, self._door) for name in config.apps]
        self.fleet = Fleet(
            changes, Seal(secret.key("seal")), ticket_life=config.server.question_timeout, may_be_public=True
        )
        self.fleet.compose([Member(link, link.request, changes) for link in self.links])
        self.handler: Handler = self.fleet.handle

    def start(self, sole_client: Raw | None = None) -> None:
        self._door.sole_client = sole_client
        for link in self.links:
            link.start()

    @property
    def settled(self) -> bool:
        return all(link.keeper is None or link.keeper.settled for link in self.links)

    async def close(self) -> None:
        await self.fleet.close()
        await asyncio.gather(*(link.close() for link in self.links))
        await self._door.nursery.close()

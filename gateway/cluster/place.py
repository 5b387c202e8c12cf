"""Where a process stands among the processes of its door."""

import secrets
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from gateway.guards.ledger import Ledger, OwnLedger
from gateway.runtime.bus import Bus

if TYPE_CHECKING:
    from gateway.cluster.redis import RedisLink


def new_node() -> str:
    return secrets.token_hex(6)


@dataclass
class Place:
    node: str = field(default_factory=new_node)
    ledger: Ledger = field(default_factory=OwnLedger)
    family: Bus | None = None  # the parent and workers on this machine
    parent: str = ""  # in a worker, the parent's node
    directory: str = ""  # in a worker, where the parent keeps its sockets
    redis: "RedisLink | None" = None

    @property
    def peers(self) -> Bus | None:
        """Every node that a client's next request may reach."""
        return self.redis.bus if self.redis else self.family

    async def close(self) -> None:
        for part in (self.redis, self.family):
            if part is not None:
                await part.close()

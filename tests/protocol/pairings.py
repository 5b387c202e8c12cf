"""Each way in which a client and an app can meet through a door."""

from typing import NamedTuple

from tests.door import MODERN
from tests.protocol.agent import LEGACY
from tests.protocol.apps import TRANSPORTS


class Pairing(NamedTuple):
    door: str  # http or stdio
    client: str  # a revision
    transport: str
    app: str  # a revision

    def __str__(self):
        return "_".join(self)

    @property
    def oldest(self):
        return min(self.client, self.app)

    @property
    def interactive(self):
        """Whether the app needs that setting before it may ask."""
        return self.door == "http" and self.transport == "stdio" and self.app != MODERN

    @property
    def sessionless(self):
        """A legacy ZAP app is sent no handshake, so it can answer a request and do nothing else."""
        return self.transport == "zap" and self.app != MODERN


OLDER = ("2024-11-05", "2025-03-26", "2025-06-18")

PAIRINGS = [
    *(
        Pairing(door, client, transport, app)
        for transport in TRANSPORTS
        for app in ((LEGACY,) if transport == "old-sse" else (MODERN, LEGACY))
        for door in ("http", "stdio")
        for client in (MODERN, LEGACY)
    ),
    *(Pairing(door, client, "unix-json", MODERN) for client in OLDER for door in ("http", "stdio")),
    Pairing("http", MODERN, "old-sse", "2024-11-05"),
    Pairing("http", MODERN, "unix-sse", "2025-03-26"),
    Pairing("http", MODERN, "stdio", "2025-06-18"),
]

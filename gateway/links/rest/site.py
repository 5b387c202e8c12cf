"""Plain HTTP requests to one origin, whose failures are `Outage`s."""

from collections.abc import Mapping
from typing import NamedTuple

from gateway.links.http import fixed_lines, outage_of, pool_to
from gateway.protocol.faults import Outage
from gateway.protocol.headers import pairs
from gateway.wire.download import Download
from gateway.wire.pool import Pool
from gateway.wire.transport import NotSent, Upload

UNCOMPRESSED = b"Accept-Encoding: identity\r\n"


class Response(NamedTuple):
    status: int
    headers: dict[bytes, bytes]
    body: bytes


class Site:
    def __init__(self, pool: Pool, host: str, headers: Mapping[str, str]) -> None:
        """`headers` go on every request."""
        self.pool = pool
        self._lines = fixed_lines(host, headers)
        self.host = next(pairs(self._lines))[1].decode()

    @classmethod
    def at(cls, origin: str, headers: Mapping[str, str]) -> "Site":
        return cls(*pool_to(origin), headers)

    async def send(self, download: Download, verb: bytes, target: bytes, headers: bytes, body: bytes | Upload) -> None:
        try:
            await download.send(self.pool, verb, target, self._lines + headers, body)
        except NotSent as error:
            raise outage_of(error) from None

    async def fetch(self, verb: bytes, target: bytes, headers: bytes, limit: int) -> Response:
        """For a request that changes nothing, so that its failure never counts as delivered."""
        download = Download()
        try:
            await self.send(download, verb, target, headers + UNCOMPRESSED, b"")
            return await read_whole(download, limit)
        except Outage as outage:
            outage.delivered = False
            raise
        finally:
            download.close()


async def read_whole(download: Download, limit: int) -> Response:
    try:
        await download.head()
        return Response(download.status, download.headers, await download.whole(limit))
    except Exception as error:
        raise outage_of(error) from None

"""Plain HTTP requests to one origin, whose failures are `Outage`s."""

from collections.abc import Mapping
from typing import NamedTuple

from gateway.links.http_peer import transport_to
from gateway.protocol.faults import Outage, Reason
from gateway.protocol.headers import line
from gateway.wire.download import Download
from gateway.wire.transport import BadFraming, NotSent, Transport, Upload

UNCOMPRESSED = b"Accept-Encoding: identity\r\n"


class Response(NamedTuple):
    status: int
    headers: dict[bytes, bytes]
    body: bytes


class Site:
    def __init__(self, transport: Transport, host: str, headers: Mapping[str, str]) -> None:
        """`headers` go on every request."""
        self.transport = transport
        fixed = {"host": ("Host", host)} | {name.lower(): (name, value) for name, value in headers.items()}
        self.host = fixed["host"][1].strip()
        self._lines = b"".join(line(name.encode(), value.strip().encode()) for name, value in fixed.values())

    @classmethod
    def at(cls, origin: str, headers: Mapping[str, str]) -> "Site":
        return cls(*transport_to(origin), headers)

    async def send(self, download: Download, verb: bytes, target: bytes, headers: bytes, body: bytes | Upload) -> None:
        try:
            await download.send(self.transport, verb, target, self._lines + headers, body)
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


def outage_of(error: Exception) -> Outage:
    """For what a transport reports."""
    if isinstance(error, NotSent):
        return Outage(Reason.UNREACHABLE, str(error))
    if isinstance(error, BadFraming):
        return Outage(Reason.GARBAGE, str(error), delivered=True)
    return Outage(Reason.UNREACHABLE, "closed the connection before it answered", delivered=True)


def refusal(status: int, detail: str, *, delivered: bool = False) -> Outage:
    reason = Reason.UNAUTHORIZED if status in (401, 403) else Reason.REFUSED
    return Outage(reason, f"answered HTTP {status}{detail}", delivered=delivered, app_status=status)

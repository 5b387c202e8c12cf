"""Reading a document afresh each time, and doing the work on it only when its bytes have changed."""

import asyncio
import hashlib
import stat
import time
from collections.abc import Callable
from email.utils import parsedate
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from msgspec.structs import replace

from gateway.links.hop import Hop
from gateway.links.http import refusal
from gateway.links.rest.site import Response, Site
from gateway.openapi.reading import MAX_DOCUMENT, Unfit
from gateway.openapi.servers import NoServer, Place, place_of
from gateway.protocol.calls import Call
from gateway.protocol.faults import Outage, Reason
from gateway.protocol.headers import line
from gateway.runtime.recent import Recent

T = TypeVar("T")

_MAX_READERS = 1024
_MAX_REDIRECTS = 3
_FILE_CLOCK_TICK = 2.0  # the coarsest in use: a file this young may change again and keep its times
_ACCEPT = b"Accept: application/json, application/yaml;q=0.9, */*;q=0.5\r\n"


class Fresh(NamedTuple):
    data: bytes
    validator: bytes  # shows the next read that nothing has changed. Empty if nothing can.


class FileSource:
    def __init__(self, path: str) -> None:
        self._path = Path(path)

    async def read(self, headers: bytes, validator: bytes) -> Fresh | None:
        try:
            status = self._path.stat()
            if not stat.S_ISREG(status.st_mode):
                raise OSError(0, "it is not a file")
            now = b"%d %d %d %d" % (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            if now == validator:
                return None
            settled = time.time() - status.st_ctime > _FILE_CLOCK_TICK
            return Fresh(await asyncio.to_thread(self._contents), now if settled else b"")
        except OSError as error:
            raise Outage(Reason.MISCONFIGURED, f"{self._path.name} cannot be read: {error.strerror}") from None

    def _contents(self) -> bytes:
        with self._path.open("rb") as file:
            return file.read(MAX_DOCUMENT + 1)


class UrlSource:
    def __init__(self, site: Site, place: Place) -> None:
        self._site = site
        self._place = place

    async def read(self, headers: bytes, validator: bytes) -> Fresh | None:
        place = self._place
        for _ in range(_MAX_REDIRECTS + 1):
            response = await self._site.fetch(b"GET", place.target, headers + _ACCEPT + validator, MAX_DOCUMENT)
            if response.status == 200:
                return Fresh(response.body, _validator(response))
            if response.status == 304 and validator:
                return None
            if response.status not in (301, 302, 303, 307, 308):
                break
            moved = place_of(response.headers.get(b"location", b"").decode("latin-1"), place.origin + place.path)
            if moved is None or moved.origin != place.origin:
                raise refusal(response.status, " for its OpenAPI document, and a redirect elsewhere is not followed")
            place = moved
        raise refusal(response.status, " for its OpenAPI document")


def _validator(response: Response) -> bytes:
    tag, modified, date = (response.headers.get(name, b"") for name in (b"etag", b"last-modified", b"date"))
    if tag:
        name, value = b"If-None-Match", tag
    else:
        then, now = parsedate(modified.decode("latin-1")), parsedate(date.decode("latin-1"))
        # Within the second of its last change a document may change again and keep its date.
        name, value = b"If-Modified-Since", modified if then and now and then[:6] < now[:6] else b""
    return line(name, value) if value and value.isascii() and value.decode().isprintable() else b""


class _Edition(Generic[T]):
    """One document's bytes, and the work on them, which outlives a caller who stops waiting."""

    def __init__(self, data: bytes, work: "asyncio.Task[T | Unfit]") -> None:
        self.data = data
        self._work = work

    async def result(self) -> T:
        made = self._work.result() if self._work.done() else await asyncio.shield(self._work)
        if isinstance(made, Unfit):
            reason = Reason.MISCONFIGURED if isinstance(made, NoServer) else Reason.GARBAGE
            raise Outage(reason, f"its OpenAPI document cannot be used: {made}")
        return made


class Live(Generic[T]):
    """What `make` makes of a document. A service may show each caller another, so readers differ by their headers."""

    def __init__(self, source: FileSource | UrlSource, make: Callable[[bytes], T], hop: Hop, *, own: bool) -> None:
        """Only a document on the app's `own` origin is asked for with credentials and the caller's identity."""
        self._source = source
        self._make = make
        self._hop = hop
        self._own = own
        self._seen: Recent[bytes, tuple[_Edition[T], bytes]] = Recent(_MAX_READERS)
        self._editions: WeakValueDictionary[bytes, _Edition[T]] = WeakValueDictionary()

    def _reader(self, call: Call) -> bytes:
        return self._hop.headers(replace(call, trace=b"") if call.trace else call) if self._own else b""

    async def read(self, call: Call) -> T:
        reader = self._reader(call)
        edition, validator = self._seen.use(reader) or (None, b"")
        if fresh := await self._source.read(self._hop.headers(call) if self._own else b"", validator):
            if edition is None or edition.data != fresh.data:
                edition = self._edition(fresh.data)
            self._seen.put(reader, (edition, fresh.validator))
        assert edition is not None
        return await edition.result()

    async def last(self, call: Call) -> T:
        """What this reader was last shown, or else a fresh read."""
        seen = self._seen.use(self._reader(call))
        try:
            return await (seen[0].result() if seen else self.read(call))
        except Outage:
            if seen is None:
                raise
            return await self.read(call)  # it may have been mended

    def _edition(self, data: bytes) -> _Edition[T]:
        digest = hashlib.sha256(data).digest()
        edition = self._editions.get(digest)
        if edition is None:
            work = self._hop.chores.start(asyncio.to_thread(self._work, data))
            edition = self._editions[digest] = _Edition(data, work)
        return edition

    def _work(self, data: bytes) -> T | Unfit:
        try:
            return self._make(data)
        except Unfit as error:
            return type(error)(str(error))  # without the traceback, which holds the whole parse
        except RecursionError:
            return Unfit("it nests too deeply")

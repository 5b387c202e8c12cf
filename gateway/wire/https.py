"""`https://` addresses, through httpx."""

import asyncio
import math
import ssl
from collections.abc import AsyncIterator
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from time import monotonic

import httpx

from gateway.protocol.headers import pairs
from gateway.runtime.chores import Chores
from gateway.wire.pool import IDLE_LIFE
from gateway.wire.transport import BadFraming, Flight, NotSent, Receiver, Upload, joined


@cache
def _trust() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def new_client() -> httpx.AsyncClient:
    """It has no timeout beside the door's own deadlines, and keeps no cookies: one caller's would reach the next."""
    return httpx.AsyncClient(
        verify=_trust(),
        timeout=None,
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        limits=httpx.Limits(max_connections=None, max_keepalive_connections=100, keepalive_expiry=IDLE_LIFE * 1.5),
    )


class _Reading:
    def __init__(self, task: "asyncio.Task[None]", wanted: asyncio.Event) -> None:
        self._task = task
        self._wanted = wanted

    def pause(self) -> None:
        self._wanted.clear()

    def resume(self) -> None:
        self._wanted.set()

    def leave(self, receiver: Receiver, *, satisfied: bool) -> None:
        if not satisfied:
            self._task.cancel()
        elif not self._task.done():  # the end of an event stream often trails its last event
            self._task.get_loop().call_later(1, self._task.cancel)


class Https:
    """Each exchange in flight has a client to itself, and so one connection.

    A client that holds many looks at all of them for each request, which costs more than the request, and closes an
    idle one only when it is next used.
    """

    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._idle: dict[httpx.AsyncClient, float] = {}  # and since when
        self._tidying: asyncio.Task[None] | None = None
        self._reads = Chores()

    async def request(self, verb: bytes, target: bytes, headers: bytes, body: bytes, receiver: Receiver) -> Flight:
        return self._start(verb, target, headers, body, receiver)

    async def stream(self, verb: bytes, target: bytes, headers: bytes, body: Upload, receiver: Receiver) -> Flight:
        length = b"" if body.size is None else b"Content-Length: %d\r\n" % body.size
        return self._start(verb, target, headers + length, body.chunks, receiver)

    def _start(
        self, verb: bytes, target: bytes, headers: bytes, body: bytes | AsyncIterator[bytes], receiver: Receiver
    ) -> Flight:
        try:
            url = httpx.URL(self._origin + target.decode())
        except httpx.InvalidURL as error:
            raise NotSent(f"cannot be sent this request: {error}") from None
        if verb == b"HEAD":  # some apps send the body all the same, and it would spoil the next response
            headers += b"Connection: close\r\n"
        request = httpx.Request(verb.decode(), url, headers=[*pairs(headers)], content=body)
        wanted = asyncio.Event()
        wanted.set()
        return _Reading(self._reads.start(self._read(request, receiver, wanted)), wanted)

    async def _read(self, request: httpx.Request, receiver: Receiver, wanted: asyncio.Event) -> None:
        client = self._idle.popitem()[0] if self._idle else new_client()
        try:
            response = await client.send(request, stream=True)
            try:
                receiver.on_head(response.status_code, joined(response.headers.raw))
                async for chunk in response.aiter_raw():
                    receiver.on_data(chunk)
                    await wanted.wait()
            finally:
                await response.aclose()
        except (httpx.ConnectError, httpx.ProxyError) as error:
            receiver.on_failure(NotSent.after(error))
        except (httpx.HTTPError, BadFraming, OSError) as error:
            receiver.on_failure(error)
        except asyncio.CancelledError:
            receiver.on_failure(ConnectionAbortedError())
            raise
        else:
            receiver.on_end()
        finally:
            self._idle[client] = monotonic()
            self._tidying = self._tidying or self._reads.start(self._tidy())

    async def _tidy(self) -> None:
        while self._idle:
            await asyncio.sleep(IDLE_LIFE / 2)
            await self._close_idle(monotonic() - IDLE_LIFE)
        self._tidying = None

    async def _close_idle(self, since: float) -> None:
        for client in list(self._idle):
            if self._idle.get(client, math.inf) <= since:
                del self._idle[client]
                await client.aclose()

    async def close(self) -> None:
        await self._reads.close()
        await self._close_idle(monotonic())

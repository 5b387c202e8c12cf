"""Whole requests and responses, straight from and to uvicorn's request cycle.

Through ASGI a response is two messages, each checked and written by itself, which costs a tenth of a call. Streams and
the other routes do use ASGI.
"""

import asyncio
from collections.abc import Awaitable, Callable, MutableMapping, Sequence
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, RequestResponseCycle

from gateway.protocol.headers import line
from gateway.protocol.jsonrpc import Parts

Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[MutableMapping[str, Any]]]
Send = Callable[[MutableMapping[str, Any]], Awaitable[None]]
Asgi = Callable[[Scope, Receive, Send], Awaitable[None]]
Headers = Sequence[tuple[bytes, bytes]]

_UNWATCHED = asyncio.Event()


def arrived_body(receive: Receive) -> bytes | None:
    """The request's body, if all of it is here, as a small one usually is."""
    cycle: RequestResponseCycle = receive.__self__  # type: ignore[attr-defined]
    return None if cycle.more_body or cycle.disconnected else bytes(cycle.body)


class _News:
    """Takes the place of the event that uvicorn sets when a client leaves, so that no task need wait on it."""

    __slots__ = ("_cycle", "_left")

    def __init__(self, cycle: RequestResponseCycle, left: Callable[[], None]) -> None:
        self._cycle = cycle
        self._left = left

    def set(self) -> None:
        if self._cycle.disconnected:
            self._left()


def when_client_leaves(receive: Receive, left: Callable[[], None] | None) -> None:
    """Only after the whole body has been read. None ends the watch."""
    cycle: RequestResponseCycle = receive.__self__  # type: ignore[attr-defined]
    cycle.message_event = cast(asyncio.Event, _News(cycle, left)) if left else _UNWATCHED
    if left is not None:
        cycle.body = bytearray()
        cycle.flow.resume_reading()
        cycle.message_event.set()


def add_headers(send: Send, headers: Headers) -> None:
    """To the response, however it is sent."""
    cycle: RequestResponseCycle = send.__self__  # type: ignore[attr-defined]
    cycle.default_headers = [*cycle.default_headers, *headers]


async def send_json(send: Send, status: int, body: bytes | Parts, headers: Headers = ()) -> None:
    """A header's value must be the door's own, or one that the HTTP parser has let in."""
    cycle: RequestResponseCycle = send.__self__  # type: ignore[attr-defined]
    if cycle.flow.write_paused:
        await cycle.flow.drain()
    if cycle.disconnected:
        return
    parts, size = ([body], len(body)) if isinstance(body, bytes) else (body, sum(map(len, body)))
    lines = b"content-type: application/json\r\n" if body else b""
    if headers or cycle.default_headers or not cycle.keep_alive:
        closing = [] if cycle.keep_alive else [(b"connection", b"close")]
        lines += b"".join([line(*pair) for pair in (*cycle.default_headers, *headers, *closing)])
    cycle.response_started = cycle.response_complete = True
    head = b"%b%bcontent-length: %d\r\n\r\n" % (STATUS_LINE[status], lines, size)
    cycle.transport.writelines((head,) if cycle.scope["method"] == "HEAD" else (head, *parts))
    cycle.message_event.set()
    if not cycle.keep_alive:
        cycle.transport.close()
    cycle.on_response()

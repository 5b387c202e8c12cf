"""What every way of reaching an app offers."""

import asyncio
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NoReturn, Protocol

from msgspec import UNSET

from gateway.protocol.calls import Call, Outcome
from gateway.protocol.faults import AppError, Outage, Reason
from gateway.protocol.jsonrpc import Message

MAX_OPEN_QUESTIONS = 64

Hear = Callable[["Exchange | None", Message], None]
"""Takes a notification, or a request that belongs to no exchange."""

_ids = itertools.count(1)


class Exchange(ABC):
    """Its id is also its progress token."""

    def __init__(self, channel: "Channel", call: Call, hear: Hear) -> None:
        self.id = next(_ids)
        self._channel = channel
        self.call = call
        self.hear = hear
        self.settled = False
        self.status = 0  # HTTP's, where there is one
        self.session_id = b""
        self._end: asyncio.Future[None] | None = None
        self._backlog: tuple[Message | Outage, ...] = ()
        self._waiter: asyncio.Future[Message | Outage] = channel.loop.create_future()

    @abstractmethod
    async def send(self, body: bytes, headers: bytes) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def first(self) -> "asyncio.Future[Message | Outage]":
        """The reply, a request from the app, or why there will be neither."""
        return self._waiter

    def next(self) -> "asyncio.Future[Message | Outage]":
        """What follows the last one."""
        self._waiter = self._waiter.get_loop().create_future()
        if self._backlog:
            self._waiter.set_result(self._backlog[0])
            self._backlog = self._backlog[1:]
        return self._waiter

    def take(self, message: Message) -> None:
        if message.method is None:
            self.settle(message)
        elif message.id is UNSET:
            self.hear(self, message)
        elif len(self._backlog) < MAX_OPEN_QUESTIONS:
            self._put(message)
        else:
            self.settle(Outage(Reason.GARBAGE, f"asked over {MAX_OPEN_QUESTIONS} questions at once", delivered=True))

    def settle(self, end: Message | Outage) -> None:
        self._put(end)
        self.settled = True
        if self._end is not None and not self._end.done():
            self._end.set_result(None)

    def end(self) -> "asyncio.Future[None]":
        """Done once it is settled."""
        self._end = self._end or self._waiter.get_loop().create_future()
        if self.settled and not self._end.done():
            self._end.set_result(None)
        return self._end

    def unwatch(self) -> None:
        self._end = None

    def unasked(self) -> list[Message]:
        """Takes the app's requests that nobody has seen yet."""
        backlog, self._backlog = self._backlog, ()
        return [item for item in backlog if isinstance(item, Message) and item.method is not None]

    def _put(self, item: Message | Outage) -> None:
        if not self._waiter.done():
            self._waiter.set_result(item)
        elif not self.settled:
            self._backlog += (item,)

    def outcome(self, reply: Message | Outage) -> Outcome:
        if isinstance(reply, Outage):
            raise reply
        if reply.error is not None:
            raise AppError(reply.error.code, reply.error.message, reply.error.data, self.status)
        if reply.result is None:
            raise Outage(Reason.GARBAGE, "sent neither a result nor an error", delivered=True)
        return Outcome(reply.result)


class Channel(Protocol):
    """Moves messages to one app, and knows nothing of their meaning. Failures are `Outage`s."""

    loop: asyncio.AbstractEventLoop
    shared: bool
    """Whether all exchanges share one stream, so that closing one tells the app nothing."""
    cut: bool
    """Whether it carries nothing until a session begins."""

    def open(self, call: Call, hear: Hear) -> Exchange: ...

    async def tell(self, call: Call, body: bytes, headers: bytes) -> None:
        """Sends a message that has no reply."""

    async def attend(self, call: Call, headers: bytes, hear: Hear, opened: Callable[[], None]) -> NoReturn:
        """Hears the messages that belong to no exchange, until their stream ends."""

    async def begin_session(self, call: Call, headers: bytes) -> None:
        """Before each handshake."""

    async def end_session(self, call: Call, headers: bytes) -> None: ...

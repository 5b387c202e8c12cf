"""One HTTP exchange, whatever carries it."""

import os
import ssl
from collections.abc import AsyncIterator, Iterable
from typing import NamedTuple, Protocol


class BadFraming(Exception):
    """The peer's bytes break the format or a limit."""


class NotSent(Exception):
    """No connection could be made, so the peer saw nothing."""

    @classmethod
    def after(cls, error: BaseException) -> "NotSent":
        """Names the first cause that the system gave. httpx and anyio wrap it several times."""
        cause: BaseException | None = error
        while cause is not None:
            if isinstance(cause, OSError) and cause.errno and not isinstance(cause, ssl.SSLError):
                return cls(f"cannot connect: {os.strerror(cause.errno) if cause.errno > 0 else cause.strerror}")
            cause = (
                cause.exceptions[0] if isinstance(cause, BaseExceptionGroup) else cause.__cause__ or cause.__context__
            )
        return cls(f"cannot connect: {error}")


class Upload(NamedTuple):
    """A request body that is sent as it is read. Its chunks may end in an `OSError`, which ends the exchange."""

    chunks: AsyncIterator[bytes]
    size: int | None


class Receiver(Protocol):
    """Takes a response as it arrives. `on_head` and `on_data` may raise `BadFraming`."""

    def on_head(self, status: int, headers: dict[bytes, bytes]) -> None: ...

    def on_data(self, chunk: bytes) -> None: ...

    def on_end(self) -> None: ...

    def on_failure(self, error: Exception) -> None: ...


class Flight(Protocol):
    def leave(self, receiver: Receiver, *, satisfied: bool) -> None:
        """The receiver wants no more. Unless it is satisfied, the connection closes at once."""

    def pause(self) -> None:
        """Stops reading the response. Whoever pauses must resume, at the latest in `on_end`."""

    def resume(self) -> None: ...


class Transport(Protocol):
    async def request(self, verb: bytes, target: bytes, headers: bytes, body: bytes, receiver: Receiver) -> Flight:
        """Sends a request and returns. `headers` is a block of lines. Raises `NotSent`."""

    async def stream(self, verb: bytes, target: bytes, headers: bytes, body: Upload, receiver: Receiver) -> Flight:
        """The same, and the body follows as fast as the peer reads it. ZAP must know its size."""

    async def close(self) -> None: ...


def joined(headers: Iterable[tuple[bytes, bytes]]) -> dict[bytes, bytes]:
    """Headers as a receiver gets them: names in lower case, and the values of a repeated one in one list."""
    values: dict[bytes, dict[bytes, None]] = {}
    for name, value in headers:
        values.setdefault(name.lower(), {})[value] = None
    return {name: b", ".join(repeats) for name, repeats in values.items()}

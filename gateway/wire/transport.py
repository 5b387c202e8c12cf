"""What goes into one HTTP exchange and what comes of it, whatever its framing."""

import os
import ssl
from collections.abc import AsyncIterator
from typing import NamedTuple, Protocol

DEFAULT_PORTS = {"http": 80, "https": 443}


class BadFraming(Exception):
    """The peer's bytes break the format or a limit."""


class NotSent(Exception):
    """No connection could be made, so the peer saw nothing."""

    @classmethod
    def after(cls, error: OSError) -> "NotSent":
        if error.errno and not isinstance(error, ssl.SSLError):
            return cls(f"cannot connect: {os.strerror(error.errno) if error.errno > 0 else error.strerror}")
        return cls(f"cannot connect: {str(error) or 'it closed the connection during the TLS handshake'}")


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

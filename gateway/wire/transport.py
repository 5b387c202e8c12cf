"""One HTTP exchange, whatever carries it."""

from typing import Protocol


class BadFraming(Exception):
    """The peer's bytes break the format or a limit."""


class NotSent(Exception):
    """No connection could be made, so the peer saw nothing."""


class Receiver(Protocol):
    """Takes a response as it arrives. `on_head` and `on_data` may raise `BadFraming`."""

    def on_head(self, status: int, headers: dict[bytes, bytes]) -> None: ...

    def on_data(self, chunk: bytes) -> None: ...

    def on_end(self) -> None: ...

    def on_failure(self, error: Exception) -> None: ...


class Flight(Protocol):
    def leave(self, receiver: Receiver, *, satisfied: bool) -> None:
        """The receiver wants no more. Unless it is satisfied, the connection closes at once."""


class Transport(Protocol):
    async def request(self, verb: bytes, target: bytes, headers: bytes, body: bytes, receiver: Receiver) -> Flight:
        """Sends a request and returns. `headers` is a block of lines. Raises `NotSent`."""

    async def close(self) -> None: ...

"""uvicorn, set up for the door."""

import asyncio
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, cast

import httptools
import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from gateway.config.schema import Tls
from gateway.doors.responses import Asgi
from gateway.protocol.headers import line
from gateway.wire.cork import Cork

MAX_HEAD = 128 << 10
_PROGRESS = 1024  # bytes of a body that a client must send in each `_KEEP_ALIVE`
_STUCK_AFTER = 5
_KEEP_ALIVE = 75  # longer than clients keep a connection, so that none is closed under a call


class _Socket(Cork):
    def close(self) -> None:
        """A transport would wait for ever to send what a client does not read."""
        super().close()
        self._cut_if_stuck(-1)

    def _cut_if_stuck(self, before: int) -> None:
        with suppress(RuntimeError, AttributeError):  # it has closed meanwhile
            if (left := self.get_write_buffer_size()) == before:
                self.abort()
            elif left:
                asyncio.get_running_loop().call_later(_STUCK_AFTER, self._cut_if_stuck, left)


class _BodyOnly:
    """Passes a request's body to the connection that has already had its head."""

    def __init__(self, connection: "_Connection") -> None:
        self._connection = connection
        self.on_body = connection.on_body

    def on_message_complete(self) -> None:
        self._connection.on_message_complete()
        self._connection.parser = httptools.HttpRequestParser(self._connection)


class _Untimed:
    """The event loop, less the idle timer that uvicorn sets after each response: `_check_progress` does its job."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.create_task = loop.create_task

    def call_later(self, delay: float, callback: object) -> None:
        pass


class _Connection(HttpToolsProtocol):
    """uvicorn would wait for ever, and buffer without limit, for a client that does not finish its request."""

    # Past 30 attributes an instance gets a dictionary of its own, which is 1.5 KB for each connection.
    __slots__ = ("_call_later", "_data", "_head_size", "_received", "_watchdog", "cycle", "headers", "scope", "url")

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._head_size = self._received = 0
        self._data = b""
        self.transport = cast(asyncio.Transport, _Socket(transport))
        self._call_later, self.loop = self.loop.call_later, cast(asyncio.AbstractEventLoop, _Untimed(self.loop))
        self._watchdog = self._call_later(_KEEP_ALIVE, self._check_progress, 0)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._watchdog.cancel()

    def data_received(self, data: bytes) -> None:
        self._data = data
        HttpToolsProtocol.data_received(self, data)
        self._data, cycle = b"", self.cycle
        if cycle is not None and cycle.scope is self.scope:
            self._head_size = 0
            if not cycle.response_complete:
                self._received += len(data) if cycle.more_body else _PROGRESS
            return
        self._head_size += len(data)
        if self._head_size > MAX_HEAD:
            self.send_400_response(f"The request's headers are larger than {MAX_HEAD >> 10} KiB.")

    def _check_progress(self, before: int) -> None:
        cycle = self.cycle
        our_turn = cycle is not None and not cycle.response_complete and (not cycle.more_body or self.flow.read_paused)
        if our_turn:
            self._received += _PROGRESS  # so that the time after a long response is not taken for a stall
        elif self._received - before < _PROGRESS:
            self.transport.close()
            return
        self._watchdog = self._call_later(_KEEP_ALIVE, self._check_progress, self._received - our_turn * _PROGRESS)

    def _unsupported_upgrade_warning(self) -> None:
        """Java's HttpClient and `curl --http2` offer h2c. The parser stops at such a head, and loses the body."""
        stopped = sys.exception()
        framing = [line(*pair) for pair in self.headers if pair[0] in (b"content-length", b"transfer-encoding")]
        self.cycle.more_body = True
        self.cycle.message_event.clear()
        self.parser = httptools.HttpRequestParser(_BodyOnly(self))
        rest = self._data[stopped.args[0] :] if stopped else b""
        self.data_received(b"POST / HTTP/1.1\r\n%b\r\n%b" % (b"".join(framing), rest))


class _Adopted(_Connection):
    __slots__ = ("on_close",)
    on_close: Callable[[], None]

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.on_close()


class HttpServer(uvicorn.Server):
    def __init__(self, app: Asgi, tls: Tls | None = None) -> None:
        settings: dict[str, Any] = {"interface": "asgi3", "http": _Connection, "ws": "none", "lifespan": "off"}
        settings |= dict.fromkeys(("access_log", "proxy_headers", "server_header", "date_header"), False)
        settings |= {
            "log_config": None,
            "backlog": socket.SOMAXCONN,
            "timeout_graceful_shutdown": 5,
        }
        if tls is not None:
            settings |= {"ssl_certfile": tls.cert, "ssl_keyfile": tls.key}
        super().__init__(uvicorn.Config(app, **settings))

    async def adopt(self, connection: socket.socket, on_close: Callable[[], None]) -> None:
        """Serves a connection that was accepted elsewhere. Raises `OSError` if its TLS handshake fails."""
        protocol = _Adopted(self.config, self.server_state, {})
        protocol.on_close = on_close
        await asyncio.get_running_loop().connect_accepted_socket(lambda: protocol, connection, ssl=self.config.ssl)

    @property
    def is_busy(self) -> bool:
        return bool(self.server_state.tasks)

    async def stop(self) -> None:
        """Gives the last responses a moment, and then cuts off clients that are still sending or not reading."""
        self.should_exit = True
        for _ in range(50):
            if not self.server_state.connections:
                return
            await asyncio.sleep(0.02)
        for connection in list(self.server_state.connections):
            connection.transport.abort()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the door drains first, and stays reachable while it does

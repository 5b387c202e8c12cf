"""uvicorn, set up for the door."""

import asyncio
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, cast

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from gateway.config.schema import ConfigError, Tls
from gateway.doors.replies import Asgi
from gateway.wire.cork import Cork

MAX_HEAD = 128 << 10
_UPGRADE = re.compile(rb"\r\n[Uu]pgrade:[^\r\n]*")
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


class _Connection(HttpToolsProtocol):
    _head_size = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = cast(asyncio.Transport, _Socket(transport))
        self._await_head()

    def data_received(self, data: bytes) -> None:
        """uvicorn would wait for ever, and buffer without limit, for a request's head to end."""
        if (self.cycle is None or not self.cycle.more_body) and b"pgrade:" in data:
            # Java's HttpClient and `curl --http2` offer h2c, and the parser would then drop the request's body.
            head, end, rest = data.partition(b"\r\n\r\n")
            data = _UPGRADE.sub(b"", head) + end + rest
        HttpToolsProtocol.data_received(self, data)
        if self.cycle is not None and self.cycle.scope is self.scope:
            self._head_size = 0
            return
        self._head_size += len(data)
        if self._head_size > MAX_HEAD:
            self.send_400_response(f"The request's headers are larger than {MAX_HEAD >> 10} KiB.")
        elif self.cycle is None or self.cycle.response_complete:
            self._await_head()

    def _await_head(self) -> None:
        self.timeout_keep_alive_task = self.loop.call_later(_KEEP_ALIVE, self.timeout_keep_alive_handler)


def check_tls(tls: Tls | None) -> None:
    if tls is not None:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(tls.cert, tls.key, password=b"")
        except OSError as error:
            raise ConfigError(f"server.tls: cannot use the certificate and key: {error.strerror}") from None


class HttpServer(uvicorn.Server):
    def __init__(self, app: Asgi, tls: Tls | None = None) -> None:
        settings: dict[str, Any] = {"interface": "asgi3", "http": _Connection, "ws": "none", "lifespan": "off"}
        settings |= dict.fromkeys(("access_log", "proxy_headers", "server_header", "date_header"), False)
        settings |= {"log_config": None, "timeout_keep_alive": _KEEP_ALIVE, "timeout_graceful_shutdown": 5}
        if tls is not None:
            check_tls(tls)
            settings |= {"ssl_certfile": tls.cert, "ssl_keyfile": tls.key}
        super().__init__(uvicorn.Config(app, **settings))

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

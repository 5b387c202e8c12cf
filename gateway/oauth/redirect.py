"""The loopback address that the browser comes back to (RFC 8252)."""

import asyncio
import hmac
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from urllib.parse import parse_qsl

from gateway import CommandError
from gateway.runtime.chores import Chores

_PATH = "/callback"
_MAX_VISITS = 64
_HEAD = (
    "HTTP/1.1 {}\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: {}\r\n"
    "Cache-Control: no-store\r\nConnection: close\r\n\r\n"
)


class Redirect:
    """Any page or local program can reach the port, so a visit without our `state` changes nothing."""

    def __init__(self) -> None:
        self.uri = ""
        self.state = secrets.token_urlsafe(32)
        self.answer: asyncio.Future[dict[str, str]] = asyncio.get_running_loop().create_future()

    async def visit(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError):
            async with asyncio.timeout(10):
                head = await reader.readuntil(b"\r\n\r\n")
            status, text = self._take(head.decode("latin-1").split(" ", 2))
            writer.write((_HEAD.format(status, len(text)) + text).encode())

    def _take(self, request: list[str]) -> tuple[str, str]:
        verb, target, _ = request
        path, _, query = target.partition("?")
        if (verb, path) != ("GET", _PATH):
            return "404 Not Found", "There is nothing here.\n"
        pairs = parse_qsl(query, keep_blank_values=True)
        answer = dict(pairs)
        ours = hmac.compare_digest(answer.get("state", "").encode(), self.state.encode())
        if not ours or len(answer) != len(pairs) or self.answer.done():
            return "400 Bad Request", "This is not the sign-in that fleetdoor is waiting for.\n"
        self.answer.set_result(answer)
        return "200 OK", "You can close this tab. The terminal shows how the sign-in went.\n"


@asynccontextmanager
async def listening(port: int) -> AsyncIterator[Redirect]:
    redirect, visits = Redirect(), Chores()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(visits) < _MAX_VISITS:
            visits.start(redirect.visit(reader, writer)).add_done_callback(lambda _: writer.close())
        else:
            writer.close()

    try:
        server = await asyncio.start_server(accept, "127.0.0.1", port)
    except OSError:
        raise CommandError(f"cannot listen on 127.0.0.1:{port}; choose another --port") from None
    redirect.uri = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}{_PATH}"
    try:
        yield redirect
    finally:
        server.close()
        await visits.close()

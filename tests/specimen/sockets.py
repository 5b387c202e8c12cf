"""Listens, and runs each connection's requests in turn while it watches for a hang-up."""

import asyncio
import ssl
from contextlib import closing, suppress
from typing import NamedTuple


class Request(NamedTuple):
    method: str
    target: str
    headers: dict
    body: bytes
    last: bool = False  # the client asked to close after the reply


class Wire:
    """What the framings share. Each adds `read`, and `whole` or `start`, `write` and `end` for the reply."""

    def __init__(self, reader, writer):
        self.reader = reader
        self._writer = writer

    def put(self, data):
        if not self._writer.is_closing():
            self._writer.write(data)

    async def next_request(self):
        try:
            return await self.read()
        except ValueError as error:
            self.whole(400, {"Content-Type": "text/plain"}, str(error).encode())
        except (OSError, EOFError):
            pass
        return None


def header_table(pairs):
    """A repeated header is joined, so that it fails any check that expects one value."""
    table = {}
    for raw_name, raw_value in pairs:
        name, value = raw_name.decode("latin-1").lower(), raw_value.decode("latin-1")
        table[name] = f"{table[name]}, {value}" if name in table else value
    return table


async def _converse(wire, endpoint):
    request = await wire.next_request()
    while request:
        handling = asyncio.create_task(endpoint(request, wire))
        following = asyncio.create_task(wire.next_request())
        await asyncio.wait([handling, following], return_when=asyncio.FIRST_COMPLETED)
        if following.done() and following.result() is None:
            handling.cancel()
        with suppress(asyncio.CancelledError):
            await handling
        if request.last:
            following.cancel()
            return
        request = await following


async def serve(options, framing, endpoint):
    async def connected(reader, writer):
        with closing(writer):
            await _converse(framing(reader, writer), endpoint)

    tls = None
    if options.tls:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*options.tls)
    if options.port is None:
        server = await asyncio.start_unix_server(connected, options.socket, ssl=tls, backlog=1024)
    else:
        server = await asyncio.start_server(connected, "127.0.0.1", options.port, ssl=tls, backlog=1024)
    if options.port == 0:
        print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()

"""What the door adds to uvicorn's protocol, with an app that echoes the length of a body."""

import asyncio
import socket

import pytest
import uvloop

from gateway.doors import server
from gateway.doors.responses import send_json

OFFER = b"Connection: Upgrade, HTTP2-Settings\r\nUPGRADE: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"


async def _app(scope, receive, send):
    body = b""
    while scope["path"] != "/early" and (event := await receive())["type"] == "http.request":
        body += event["body"]
        if not event["more_body"]:
            break
    await send_json(send, 200, b"<%d>" % len(body))


def _converse(dialogue):
    async def run():
        listener = socket.create_server(("127.0.0.1", 0))
        http, address = server.HttpServer(_app), listener.getsockname()
        serving = asyncio.create_task(http.serve([listener]))
        reader, writer = await asyncio.open_connection(*address)
        try:
            async with asyncio.timeout(20):
                return await dialogue(reader, writer)
        finally:
            writer.close()
            await http.stop()
            await serving

    return uvloop.run(run())


async def _reply(reader):
    return (await reader.readuntil(b">")).rpartition(b"\r\n")[2]


@pytest.mark.parametrize(
    "framing", [b"Content-Length: 5\r\n\r\nhello", b"Transfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\n\r\n"]
)
@pytest.mark.parametrize("piece", [1, 7, 1000])
def test_an_offer_of_h2c_loses_no_body_however_the_request_is_cut(framing, piece):
    async def dialogue(reader, writer):
        request, replies = b"POST / HTTP/1.1\r\n" + OFFER + framing, []
        writer.write(b"POST /early HTTP/1.1\r\nContent-Length: 1\r\n\r\n")
        replies.append(await _reply(reader))
        writer.write(b"x")
        for _ in range(2):
            for at in range(0, len(request), piece):
                writer.write(request[at : at + piece])
                for _ in range(3):  # turns of the loop, in which the server reads it
                    await asyncio.sleep(0)
            replies.append(await _reply(reader))
        return replies

    assert _converse(dialogue) == [b"<0>", b"<5>", b"<5>"]


@pytest.mark.parametrize(
    "sent",
    [
        b"",
        b"POST / HTTP/1.1\r\nHost: a",
        b"POST / HTTP/1.1\r\nContent-Length: 10\r\n\r\nhalf",
        b"POST /early HTTP/1.1\r\nContent-Length: 100000\r\n\r\n",
    ],
)
def test_a_client_that_trickles_and_never_finishes_is_cut_off(monkeypatch, sent):
    monkeypatch.setattr(server, "_KEEP_ALIVE", 0.2)

    async def dialogue(reader, writer):
        writer.write(sent)
        ending = asyncio.ensure_future(reader.read())
        while not ending.done():
            if b"half" not in sent and sent:
                writer.write(b"a")
            await asyncio.wait([ending], timeout=0.05)
        return ending.exception() or reader.at_eof()

    ended = _converse(dialogue)
    assert ended is True or isinstance(ended, ConnectionError)

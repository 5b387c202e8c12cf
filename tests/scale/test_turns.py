"""Two workers' servers on one event loop, so that neither is ever late and the shares are exact."""

import asyncio
import socket
import tempfile
from contextlib import AsyncExitStack

import pytest
import trustme
import uvloop

from gateway.cluster.turns import Turns
from gateway.config.schema import Tls
from gateway.doors.responses import send_json
from gateway.doors.server import HttpServer


class Pair:
    def __init__(self, stack, tls):
        self._stack, self._tls = stack, tls
        self._listener = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=256))
        self._board = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self.adopted, self.accepting = [0, 0], []

    async def join(self, number):
        async def app(scope, receive, send):
            await send_json(send, 200, b"{}")

        async def adopt(connection, on_close):
            self.adopted[number] += 1
            await server.adopt(connection, on_close)

        server = HttpServer(app, self._tls)
        server.config.load()
        self._stack.push_async_callback(server.stop)
        turns = Turns(self._board.fileno(), 2, number)
        self.accepting.append(asyncio.create_task(turns.accept(self._listener.dup(), adopt)))
        self._stack.callback(self.accepting[-1].cancel)
        await asyncio.sleep(0)

    async def burst(self, size):
        """Returns the connections, and how many of them each worker took."""
        self.adopted = [0, 0]
        address = self._listener.getsockname()
        ends = [self._stack.enter_context(socket.create_connection(address)) for _ in range(size)]
        while sum(self.adopted) < size:
            await asyncio.sleep(0.001)
        return ends, self.adopted


async def _hang_up(ends):
    for end in ends:
        end.setblocking(False)
        end.shutdown(socket.SHUT_WR)
        assert await asyncio.get_running_loop().sock_recv(end, 1) == b""


def _with_pair(story, tls=None):
    async def run():
        async with asyncio.timeout(20), AsyncExitStack() as stack:
            pair = Pair(stack, tls)
            await pair.join(0)
            await story(pair)

    uvloop.run(run())


def test_no_worker_gets_much_over_an_eighth_more_than_another():
    async def story(pair):
        await pair.join(1)
        for _ in range(20):
            ends, shares = await pair.burst(100)
            assert min(shares) >= 47
            await _hang_up(ends)

    _with_pair(story)


def test_a_newcomer_gets_every_connection_until_it_has_caught_up():
    async def story(pair):
        assert (await pair.burst(30))[1] == [30, 0]
        await pair.join(1)
        assert (await pair.burst(20))[1] == [0, 20]

    _with_pair(story)


@pytest.mark.parametrize("secure", [False, True], ids=["closed", "failed-handshake"])
def test_connections_that_ended_do_not_count(tmp_path, secure):
    async def story(pair):
        await _hang_up((await pair.burst(60))[0])
        await pair.join(1)
        assert min((await pair.burst(20))[1]) >= 9

    pem = tmp_path / "door.pem"
    trustme.CA().issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(pem)
    _with_pair(story, Tls(cert=pem, key=pem) if secure else None)


def test_a_worker_that_stands_still_is_passed_over():
    async def story(pair):
        await pair.join(1)
        pair.accepting[1].cancel()
        await asyncio.wait([pair.accepting[1]])
        assert (await pair.burst(50))[1] == [50, 0]

    _with_pair(story)

"""One message on each line of stdin and stdout. The end of stdin ends the app."""

import asyncio
import sys

from .legacy import Session
from .peer import Peer
from .rpc import Exchange, Failure, decode, encode


def _send(message):
    sys.stdout.buffer.write(encode(message) + b"\n")
    sys.stdout.buffer.flush()


async def serve(options):
    peer = Peer(Session(options.revision), options.era)
    watching = asyncio.create_task(peer.session.watch_until_closed(_send))
    while line := await asyncio.to_thread(sys.stdin.buffer.readline):
        try:
            peer.receive(Exchange(decode(line), _send))
        except Failure as failure:
            _send(failure.reply())
    peer.close()
    await watching

"""A client that the app remembers: the far end of stdio, or a legacy session over HTTP."""

import asyncio

from . import modern
from .rpc import INVALID_REQUEST, Failure


class Peer:
    def __init__(self, session, era="legacy"):
        self.session = session
        self._era = era
        self._running = {}

    def receive(self, exchange):
        """Start on a message. For a request, returns the task that sends its reply unless it is cancelled."""
        if self._era == "both":
            self._era = "modern" if exchange.looks_modern else "legacy"
        if exchange.is_request:
            return self._start(exchange)
        if exchange.method != "notifications/cancelled":
            self.session.take(exchange)
        elif type(request_id := exchange.params.get("requestId")) in (int, str) and request_id in self._running:
            # Soon, not now: a call that arrived just before must get to start, so that the journal sees both.
            asyncio.get_running_loop().call_soon(self._running[request_id].cancel)
        return None

    def close(self):
        self.session.closed.set()
        for task in self._running.values():
            task.cancel()

    def _start(self, exchange):
        request_id = exchange.message["id"]
        if request_id in self._running:
            exchange.send(Failure(INVALID_REQUEST, "This id is still in flight").reply(request_id))
            return None
        self._running[request_id] = asyncio.create_task(self._reply(exchange))
        return self._running[request_id]

    async def _reply(self, exchange):
        try:
            _, reply = await exchange.settle(modern.answer if self._era == "modern" else self.session.answer)
        finally:
            del self._running[exchange.message["id"]]
        exchange.send(reply)

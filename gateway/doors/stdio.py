"""The door on stdin and stdout, for one client that is a local admin."""

import asyncio
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

from msgspec import Raw

from gateway.config.schema import Server
from gateway.doors import modern
from gateway.doors.batches import TaskReply, answer_batch
from gateway.doors.legacy import Conversation
from gateway.doors.replies import MAX_BACKLOG
from gateway.doors.requests import Visitor, as_fault, split_meta
from gateway.protocol import jsonrpc, names
from gateway.protocol.calls import NO_CAPABILITIES, Handler
from gateway.protocol.faults import Code, Fault
from gateway.protocol.jsonrpc import BadEnvelope, Id, Message, members
from gateway.runtime.chores import Chores
from gateway.wire.lines import Lines

MAX_IN_FLIGHT = 1000


class _Pipes:
    """Blocking reads and writes on threads: stdin and stdout may be files or a terminal, which no event loop takes."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._outgoing: SimpleQueue[bytes] = SimpleQueue()
        self._queued = self._written = self._largest = 0
        self._writer = threading.Thread(target=self._write_all, daemon=True)
        self._writer.start()

    @property
    def backlog(self) -> int:
        return self._queued - self._written

    @property
    def is_behind(self) -> bool:
        return self.backlog - self._largest > MAX_BACKLOG

    def read(self, feed: Callable[[bytes], None], ended: Callable[[], None]) -> None:
        async def take(data: bytes) -> None:
            feed(data)
            while self.backlog > jsonrpc.MAX_MESSAGE:  # take no more work from a client that does not read
                await asyncio.sleep(0.05)

        def read_all() -> None:
            with suppress(RuntimeError, asyncio.CancelledError):  # the loop has closed
                with suppress(OSError):
                    while data := os.read(0, 1 << 18):
                        asyncio.run_coroutine_threadsafe(take(data), self._loop).result()
                self._loop.call_soon_threadsafe(ended)

        threading.Thread(target=read_all, daemon=True).start()

    def write(self, message: bytes) -> None:
        line = jsonrpc.one_line(message) + b"\n"
        self._largest = max(self._largest if self.backlog else 0, len(line))
        self._queued += len(line)
        self._outgoing.put(line)

    def _write_all(self) -> None:
        while line := self._outgoing.get():
            rest = memoryview(line)
            with suppress(OSError):
                while rest:
                    rest = rest[os.write(1, rest) :]
            self._written += len(line)

    async def flush(self) -> None:
        self._outgoing.put(b"")
        await asyncio.to_thread(self._writer.join, 5)


class StdioDoor:
    def __init__(self, handler: Handler, server: Server, visitor: Visitor, met: Callable[[Raw], None]) -> None:
        """`met` gets the client's capabilities, once, before its first request is served."""
        self._handler = handler
        self._server = server
        self._visitor = visitor
        self._met: Callable[[Raw], None] | None = met
        self._conversation = Conversation(handler, server.question_timeout)
        self._pipes = _Pipes()
        self._chores = Chores()
        self.requests = Chores()

    def start(self, ended: Callable[[], None]) -> None:
        lines = Lines(self._server.max_body_size, self._take, self._too_long)

        def end() -> None:
            lines.flush()
            give_up = self._conversation.questions.give_up
            asyncio.get_running_loop().call_soon(give_up, "stdin has ended, so the question cannot be answered")
            ended()

        self._pipes.read(lines.feed, end)

    def _too_long(self, start: bytes, end: bytes) -> None:
        fault = Fault(Code.TOO_LARGE, f"the request is larger than max_body_size, {self._server.max_body_size} bytes")
        self._pipes.write(jsonrpc.error_response(jsonrpc.id_at_either_end(start, end), fault))

    def _take(self, line: bytes) -> None:
        if not line.strip():
            return
        try:
            message = jsonrpc.read_from_client(line)
        except BadEnvelope as fault:
            self._pipes.write(jsonrpc.error_response(fault.request_id, fault))
            return
        if not isinstance(message, Message):
            self.requests.start(self._serve_batch(message))
        elif message.method is not None and isinstance(message.id, int | str):
            self.requests.start(self._serve(message.id, message.method, message))
        elif message.method == "notifications/initialized":
            self._chores.start(self._listen())
        else:  # after the requests that were read before it have begun
            asyncio.get_running_loop().call_soon(self._conversation.hear, message)

    def _push(self, message: bytes) -> None:
        if message and (not self._pipes.is_behind or b'"id"' in message[:32]):  # a slow reader loses notices
            self._pipes.write(message)

    async def _listen(self) -> None:
        await self._conversation.listen(self._visitor, TaskReply(self._push, streams=True))

    def _meet(self, capabilities: Raw | None) -> None:
        met, self._met = self._met, None
        if met is not None:
            met(capabilities if members(capabilities) and capabilities else NO_CAPABILITIES)

    async def _serve(self, request_id: Id, method: str, message: Message) -> None:
        reply, running = TaskReply(self._push, streams=True), self._conversation.running
        try:
            if len(self.requests) > MAX_IN_FLIGHT:
                raise Fault(Code.RATE_LIMITED, f"over {MAX_IN_FLIGHT} requests are in flight")
            request = split_meta(request_id, method, message.params)
            if method != "ping":
                self._meet(request.meta.get(names.CAPABILITIES_KEY) or request.params.get("capabilities"))
            if names.VERSION_KEY in request.meta:
                running[reply] = request_id  # on stdio both eras cancel by a notification
                call = modern.call_for(request, self._visitor, reply, over_http=False)
                try:
                    fields = modern.result_of((await self._handler(call)).fields, call, request_id)
                except Fault as fault:
                    fields = modern.instead_of(fault, call)
            else:
                fields = await self._conversation.serve(request, self._visitor, reply)
            self._pipes.write(jsonrpc.response(request_id, fields))
        except Exception as error:
            self._pipes.write(jsonrpc.error_response(request_id, as_fault(error, self._visitor)))
        finally:
            running.pop(reply, None)

    async def _serve_batch(self, batch: list[bytes]) -> None:
        self._meet(None)
        try:
            body = await answer_batch(batch, self._conversation, self._visitor, TaskReply(self._push, streams=True))
        except Fault as fault:
            body = jsonrpc.error_response(None, fault)
        if body:
            self._pipes.write(body)

    async def close(self) -> None:
        self._conversation.close()
        await self.requests.close()
        await self._chores.close()
        await self._pipes.flush()

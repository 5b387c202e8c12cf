"""The door on stdin and stdout, for one client that is a local admin."""

import asyncio
from collections.abc import Callable

from msgspec import Raw

from gateway.config.schema import Server
from gateway.doors import modern
from gateway.doors.batches import TaskReply, answer_batch
from gateway.doors.legacy import Conversation
from gateway.doors.pipes import Pipes
from gateway.doors.requests import Visitor, as_fault, split_meta, too_large
from gateway.protocol import jsonrpc, names
from gateway.protocol.calls import NO_CAPABILITIES, Handler
from gateway.protocol.faults import Code, Fault
from gateway.protocol.jsonrpc import BadEnvelope, Id, Message, members
from gateway.runtime.chores import Chores
from gateway.wire.lines import Lines

MAX_IN_FLIGHT = 1000


class StdioDoor:
    def __init__(self, handler: Handler, server: Server, visitor: Visitor, met: Callable[[Raw], None]) -> None:
        """`met` gets the client's capabilities, once, before its first request is served."""
        self._handler = handler
        self._server = server
        self._visitor = visitor
        self._met: Callable[[Raw], None] | None = met
        self._conversation = Conversation(handler, server.question_timeout)
        self._pipes = Pipes()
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
        fault = too_large(self._server.max_body_size)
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
                fields = await modern.answer(self._handler, call, request_id)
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

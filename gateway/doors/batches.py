"""JSON-RPC batches, which clients of 2025-03-26 may send."""

import asyncio
from collections.abc import Callable

from gateway.doors.legacy import Conversation
from gateway.doors.requests import Reply, Visitor, as_fault, split_meta
from gateway.protocol import jsonrpc
from gateway.protocol.faults import Code
from gateway.protocol.jsonrpc import BadEnvelope, Message


class TaskReply:
    """The reply of a request that shares its stream with others, and runs in a task of its own."""

    def __init__(self, push: Callable[[bytes], None], *, streams: bool) -> None:
        self._push = push
        self._task = asyncio.current_task()
        self.streams = streams

    def push(self, message: bytes) -> None:
        self._push(message)

    def cancel(self) -> None:
        if self._task is not None:
            self._task.cancel()


async def answer_batch(batch: list[bytes], conversation: Conversation, visitor: Visitor, reply: Reply) -> bytes:
    """Empty when the batch holds no request."""

    async def answer(data: bytes) -> bytes:
        request_id = None
        try:
            message = jsonrpc.read_from_client(data)
            if not isinstance(message, Message) or message.method == "initialize":
                raise BadEnvelope(Code.INVALID_REQUEST, "a batch cannot hold a batch, or initialize")
            if message.method is None or not isinstance(message.id, int | str):
                conversation.hear(message)
                return b""
            request_id = message.id
            request = split_meta(request_id, message.method, message.params)
            own = TaskReply(reply.push, streams=reply.streams)
            return jsonrpc.response(request_id, await conversation.serve(request, visitor, own))
        except BadEnvelope as fault:
            return jsonrpc.error_response(fault.request_id, fault)
        except Exception as error:
            return jsonrpc.error_response(request_id, as_fault(error, visitor))

    if conversation.version > "2025-03-26":
        raise BadEnvelope(Code.INVALID_REQUEST, f"revision {conversation.version} has no batches")
    ends = await asyncio.gather(*map(answer, batch), return_exceptions=True)  # a cancelled one gets no response
    responses = [end for end in ends if isinstance(end, bytes) and end]
    return b"[%b]" % b",".join(responses) if responses else b""

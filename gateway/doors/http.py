"""The MCP endpoint on Streamable HTTP."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from msgspec import UNSET

from gateway.config.schema import Server
from gateway.doors import modern
from gateway.doors.batches import answer_batch
from gateway.doors.legacy import Conversation
from gateway.doors.replies import HttpReply
from gateway.doors.requests import Request, Visitor, as_fault, split_meta, too_large
from gateway.doors.responses import Headers, Receive, Scope, Send, arrived_body, send_json
from gateway.doors.sessions import Sessions
from gateway.doors.shared_sessions import SharedSessions
from gateway.protocol import jsonrpc, names
from gateway.protocol.calls import Handler
from gateway.protocol.faults import Code, Fault
from gateway.protocol.headers import REQUEST_ID, id_for_logs
from gateway.protocol.jsonrpc import BadEnvelope, Message, Parts
from gateway.protocol.seal import Seal
from gateway.runtime.bus import Bus

_LEGACY = {version.encode(): version for version in names.LEGACY}
_TRANSPORT_ERRORS = frozenset(kind for kind in Code if -32000 < kind.value[0] < -31400) | {Code.HEADER_MISMATCH}

Response = tuple[int, bytes | Parts, Headers]
Refuse = Callable[[Fault, Scope, Mapping[bytes, bytes], Send], Awaitable[None]]


class Endpoint:
    def __init__(self, handler: Handler, server: Server, peers: Bus | None, seal: Seal) -> None:
        self._handler = handler
        self._server = server
        bounds = server.max_sessions, server.session_keep_alive_secs
        self._new = partial(Conversation, handler, server.question_timeout)
        self.sessions = Sessions(*bounds) if peers is None else SharedSessions(*bounds, peers, seal, self._new)
        self.draining = False

    async def serve(self, scope: Scope, visitor: Visitor, receive: Receive, send: Send, refuse: Refuse) -> None:
        """`refuse` answers for a request that is turned away before it is read, or whose key is revoked meanwhile."""
        reply, limit = None, self._server.max_body_size
        try:
            if scope["method"] == "POST":
                body = arrived_body(receive) or await _awaited_body(visitor, receive, limit)
                if len(body) > limit:
                    raise too_large(limit)
                if visitor.lapsed and (lapse := visitor.lapsed(visitor.credential, expiry=True)):
                    raise lapse  # a body may come late
                reply = HttpReply(visitor, receive, send)
                status, answer, headers = await self._answer(body, visitor, reply)
            else:
                reply = HttpReply(visitor, receive, send)
                status, answer, headers = await self._about_session(scope["method"], visitor, reply)
            if reply.streaming:
                await reply.end_stream(answer if isinstance(answer, bytes) else b"".join(answer))
            else:
                if REQUEST_ID in visitor.headers:
                    headers = [*headers, (REQUEST_ID, id_for_logs(visitor.headers).encode())]
                await send_json(send, status, answer, headers)
        except Fault as fault:
            await refuse(fault, scope, visitor.headers, send)
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if reply is None or not reply.cancelled or task is None or task.uncancel():
                raise
            if reply.lapse is not None and not reply.streaming:
                await refuse(reply.lapse, scope, visitor.headers, send)
            else:
                await reply.end_cancelled()
        finally:
            if reply is not None:
                reply.close()

    async def _answer(self, body: bytes, visitor: Visitor, reply: HttpReply) -> Response:
        request_id, is_modern = None, False
        try:
            message = jsonrpc.read_from_client(body)
            if not isinstance(message, Message):
                return await self._batch(message, visitor, reply)
            if message.method is None or message.id is UNSET or message.id is None:
                if b"mcp-session-id" in visitor.headers:
                    (self._conversation(visitor) or await self._recover(visitor)).hear(message)
                return 202, b"", ()
            request_id, is_modern = message.id, True
            if self.draining and "requestState" not in (message.params or ()):
                raise Fault(Code.OUT_OF_SERVICE, "the door is stopping; the request did not run")
            request = split_meta(request_id, message.method, message.params)
            version = visitor.headers.get(b"mcp-protocol-version")
            if request.method == names.LISTEN:
                reply.open_ended = True
            if names.VERSION_KEY in request.meta or not (version is None or version in _LEGACY or _is_legacy(request)):
                call = modern.call_for(request, visitor, reply, over_http=True)
                fields = await modern.answer(self._handler, call, request_id)
            else:
                is_modern = False
                if request.method == "initialize":
                    return await self._initialize(request, visitor, reply)
                conversation = self._conversation(visitor) or await self._recover(visitor)
                reply.survives_disconnect = conversation.established  # such a client cancels by a notification
                fields = await conversation.serve(request, visitor, reply)
            if request.method in names.LISTS:
                return 200, jsonrpc.response_parts(request_id, fields, names.LISTS[request.method].field), ()
            return 200, jsonrpc.response(request_id, fields), ()
        except BadEnvelope as bad:
            return bad.status, jsonrpc.error_response(bad.request_id, bad), ()
        except Exception as error:
            failure = as_fault(error, visitor)
            # To a legacy client any status but 200 is a failure of the transport, and 404 a lost session.
            plain = not is_modern and failure.kind not in _TRANSPORT_ERRORS
            return 200 if plain else failure.status, jsonrpc.error_response(request_id, failure), failure.headers

    def _conversation(self, visitor: Visitor) -> Conversation | None:
        if session_id := visitor.headers.get(b"mcp-session-id"):
            return self.sessions.known(visitor.caller, session_id)
        version = _LEGACY.get(visitor.headers.get(b"mcp-protocol-version", b""), "")
        return self._new(version)

    async def _recover(self, visitor: Visitor) -> Conversation:
        return await self.sessions.recover(visitor.caller, visitor.headers[b"mcp-session-id"])

    async def _initialize(self, request: Request, visitor: Visitor, reply: HttpReply) -> Response:
        conversation = self._new()
        body = jsonrpc.response(request.id, await conversation.serve(request, visitor, reply))
        return 200, body, [(b"mcp-session-id", await self.sessions.open(visitor.caller, conversation))]

    async def _batch(self, batch: list[bytes], visitor: Visitor, reply: HttpReply) -> Response:
        version = visitor.headers.get(b"mcp-protocol-version")
        if self.draining:
            raise Fault(Code.OUT_OF_SERVICE, "the door is stopping; the requests did not run")
        if version is not None and version not in _LEGACY:
            raise BadEnvelope(Code.INVALID_REQUEST, "this revision has no batches")
        conversation = self._conversation(visitor) or await self._recover(visitor)
        reply.survives_disconnect = conversation.established
        body = await answer_batch(batch, conversation, visitor, reply)
        return 200 if body else 202, body, ()

    async def _about_session(self, verb: str, visitor: Visitor, reply: HttpReply) -> Response:
        session_id = visitor.headers.get(b"mcp-session-id")
        if verb not in ("GET", "DELETE") or not session_id or (verb == "GET" and not reply.streams):
            allowed = ((b"allow", b"GET, POST, DELETE" if session_id else b"POST"),)
            raise Fault(Code.WRONG_VERB, "this is an MCP endpoint: POST a JSON-RPC message to it", headers=allowed)
        conversation = self._conversation(visitor) or await self._recover(visitor)
        if verb == "DELETE":
            await self.sessions.end(visitor.caller, session_id)
        elif self.draining:
            raise Fault(Code.OUT_OF_SERVICE, "the door is stopping")
        else:
            reply.open_ended = True
            await conversation.listen(visitor, reply)
        return 200, b"", ()


async def _awaited_body(visitor: Visitor, receive: Receive, limit: int) -> bytes:
    if int(visitor.headers.get(b"content-length", 0)) > limit:
        raise too_large(limit)
    event = await receive()
    parts = [event.get("body", b"")]
    size = len(parts[0])
    while event.get("more_body") and size <= limit:
        event = await receive()
        parts.append(event.get("body", b""))
        size += len(parts[-1])
    if event["type"] != "http.request":
        raise Fault(Code.INVALID_REQUEST, "the client left before it had sent its request")
    return b"".join(parts)


def _is_legacy(request: Request) -> bool:
    """Some clients put the newest revision that they know in the header of their `initialize`."""
    return request.method == "initialize" and "protocolVersion" in request.params

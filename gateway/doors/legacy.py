"""Clients of the revisions with `initialize`, and bare requests that name no revision."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Literal

from msgspec import Raw
from msgspec.structs import replace

from gateway.doors import shapes
from gateway.doors.following import Following
from gateway.doors.modern import check_headers
from gateway.doors.polling import needs_a_task, run_as_task
from gateway.doors.questions import Questions
from gateway.doors.requests import MAX_CAPABILITIES, Reply, Request, Visitor, call_of
from gateway.protocol import jsonrpc, names
from gateway.protocol.calls import NO_CAPABILITIES, Call, Fields, Handler, Notify, Outcome, Parking
from gateway.protocol.faults import Code, Fault
from gateway.protocol.jsonrpc import Id, Message, fields_of, members, param, raw

MAX_SUBSCRIPTIONS = 100

Edit = tuple[Literal["level", "subscribe", "unsubscribe", "stream"], str]

_NOT_LEGACY = (names.LISTEN, "tasks/update")
_TASKS: dict[str, object] = {"cancel": {}, "requests": {"tools": {"call": {}}}}
_EVERY_CHANGE = fields_of(notifications=dict.fromkeys(names.CHANGE_FLAGS.values(), True))


class Conversation:
    """What a legacy client has said so far. With no `version` it is a bare request, whose result stays as it is."""

    def __init__(self, handler: Handler, question_timeout: float, version: str = "") -> None:
        self._handler = handler
        self._question_timeout = question_timeout
        self.questions = Questions()
        self._following = Following(handler, self._tell)
        self._listening: Call | None = None
        self.log_level: str | None = None
        self.uris: set[str] = set()
        # Where the door has other processes, which hold copies of the session.
        self.share: Callable[[Edit], Awaitable[bool]] | None = None
        self.pass_on: Callable[[Message], None] | None = None
        self.version = version
        self.capabilities = NO_CAPABILITIES
        self.running: dict[Reply, Id | None] = {}
        self.stream: Reply | None = None  # for the messages that belong to no request
        self.established = False
        self.used = monotonic()

    async def serve(self, request: Request, visitor: Visitor, reply: Reply) -> Fields:
        call = call_of(request, visitor)
        check_headers(call, visitor.headers, required=False)
        self.running[reply] = request.id
        try:
            if own := _OWN_METHODS.get(call.method):
                self._following.is_revoked = visitor.is_revoked
                return await own(self, call)
            if call.method in _NOT_LEGACY:
                raise Fault(Code.NO_METHOD, f"Method not found: {call.method}")
            call.capabilities = self.capabilities
            token = call.meta.pop(names.PROGRESS_KEY, None)
            if reply.streams and (token is not None or self.log_level is not None):
                call.wants_progress, call.log_level = token is not None, self.log_level
                call.notify = _notifier(reply, token)
            call.parking = Parking()
            try:
                outcome = await self._handler(call)
            except Fault as fault:
                if not (self.version and needs_a_task(call, fault)):
                    raise
                outcome = await run_as_task(call, partial(self._whole, reply), partial(self._ask, reply))
            if self.version and outcome.needs_input:
                outcome = await self._whole(reply, call, outcome)
        except Fault as fault:
            if fault.kind is Code.NO_RESOURCE and self.version:
                fault.code = -32002
            raise
        finally:
            del self.running[reply]
            self.used = monotonic()
        return shapes.for_legacy(call.method, outcome.fields, self.version) if self.version else outcome.fields

    async def _whole(self, reply: Reply, call: Call, outcome: Outcome | None = None) -> Outcome:
        """Puts each round of questions to the client, and retries. Tickets cap the rounds."""
        outcome = outcome or await self._handler(call)
        while outcome.needs_input:
            parking = call.parking or Parking()
            try:
                answers = await self._ask(reply, members(outcome.fields.get("inputRequests")), parking)
                state = {"requestState": outcome.fields["requestState"], "inputResponses": raw(answers)}
                call = replace(call, params=call.params | state, parking=Parking())
                outcome = await self._handler(call)
            finally:
                if parking.abandon is not None:  # it does nothing once the call has been resumed
                    parking.abandon()
        return outcome

    async def _ask(self, reply: Reply, requests: Fields, parking: Parking | None = None) -> Fields:
        return await self.questions.ask(
            requests, self.capabilities, reply, self._question_timeout, parking or Parking()
        )

    def hear(self, message: Message) -> None:
        """Takes a notification, or the answer to a question."""
        if (
            not self.take(message)
            and self.pass_on is not None
            and message.method in (None, names.CANCELLED, names.PROGRESS)
        ):
            self.pass_on(message)

    def take(self, message: Message) -> bool:
        """Whether the question or request that it is about is in this process."""
        self.used = monotonic()
        if message.method is None:
            return self.questions.answer(message)
        if message.method == names.PROGRESS:
            return self.questions.progress(message.params or {})
        if message.method != names.CANCELLED:
            return False
        request_id = jsonrpc.read_id((message.params or {}).get("requestId"))
        cancelled = [reply for reply, running in self.running.items() if running == request_id is not None]
        for reply in cancelled:
            reply.cancel()
        return bool(cancelled)

    def establish(self, version: str, capabilities: Raw) -> None:
        self.version, self.capabilities, self.log_level, self.established = version, capabilities, "", True

    async def _initialize(self, call: Call) -> Fields:
        requested = param(call.params, "protocolVersion", str)
        capabilities = members(call.params.get("capabilities"))
        if extensions := members(capabilities.get("extensions")):
            extensions.pop(names.TASKS_EXTENSION, None)  # its results have no legacy form
            capabilities["extensions"] = raw(extensions)
        capabilities.pop("tasks", None)
        if len(declared := raw(capabilities)) > MAX_CAPABILITIES:
            raise Fault(Code.INVALID_PARAMS, f"params.capabilities is larger than {MAX_CAPABILITIES >> 10} KiB")
        found = (await self._handler(replace(call, method=names.DISCOVER, params={}))).fields
        self.establish(requested if requested in names.LEGACY else names.LEGACY[0], declared)
        offered = members(found["capabilities"]) | fields_of(extensions={names.UI_EXTENSION: {}})
        if self.version >= "2025-11-25":
            offered |= fields_of(tasks=_TASKS)
        greeting = fields_of(protocolVersion=self.version, capabilities=offered, serverInfo=names.DOOR_INFO)
        return greeting | {key: found[key] for key in found.keys() & {"instructions"}}

    async def _ping(self, call: Call) -> Fields:
        return {}

    async def _set_level(self, call: Call) -> Fields:
        level = param(call.params, "level", str)
        if level not in names.LOG_LEVELS:
            raise Fault(Code.INVALID_PARAMS, f"params.level must be one of {', '.join(names.LOG_LEVELS)}")
        if self.established:
            await self._edit(("level", level))
        return {}

    async def _edit(self, edit: Edit) -> bool:
        """Whether another process has the session's stream."""
        await self.apply(edit)
        return self.share is not None and await self.share(edit)

    async def apply(self, edit: Edit) -> bool:
        """Whether this process has the session's stream. Resources are followed where the stream is."""
        what, value = edit
        self.used = monotonic()
        if what == "level":
            self.log_level = value
        elif what == "subscribe":
            self.uris.add(value)
            if self._listening is not None:
                with suppress(Fault):
                    await self._following.start(self._listening, value)
        elif what == "unsubscribe":
            self.uris.discard(value)
            self._following.stop(value)
        else:  # the stream has moved to another process
            self._following.stop_all()
            if self.stream is not None:
                self.stream.cancel()
        return self.stream is not None

    async def listen(self, visitor: Visitor, stream: Reply) -> None:
        """Sends list changes and resource updates on `stream`, until cancelled or the door stops."""

        def notify(method: str, params: Fields) -> None:
            if method == names.ACKNOWLEDGED:
                stream.push(b"")
            else:
                self._tell(method, params)

        if self.stream is not None:
            self.stream.cancel()  # a client that reconnects has given up on the old one
        call = call_of(Request(0, names.LISTEN, dict(_EVERY_CHANGE), {}), visitor)
        call.capabilities, call.notify = self.capabilities, notify
        self._following.is_revoked = visitor.is_revoked
        self.stream, self._listening, self.running[stream] = stream, call, None
        try:
            if self.share is not None:
                await self.share(("stream", ""))
            await asyncio.gather(*(self._following.start(call, uri) for uri in self.uris), return_exceptions=True)
            await self._handler(call)
        finally:
            del self.running[stream]
            self.used = monotonic()
            if self.stream is stream:
                self.stream = self._listening = None

    def _tell(self, method: str, params: Fields) -> None:
        if self.stream is not None:
            self.stream.push(jsonrpc.notification(method, {k: v for k, v in params.items() if k != "_meta"}))

    async def _subscribe(self, call: Call) -> Fields:
        uri = param(call.params, "uri", str)
        if not self.established:
            raise Fault(Code.INVALID_REQUEST, "resources/subscribe needs a session: send initialize first")
        if uri not in self.uris and len(self.uris) >= MAX_SUBSCRIPTIONS:
            raise Fault(Code.INVALID_PARAMS, f"a session may subscribe to at most {MAX_SUBSCRIPTIONS} resources")
        call.capabilities = self.capabilities
        if not await self._following.start(call, uri):
            raise Fault(Code.NO_RESOURCE, f"No app offers a subscription to {uri[:200]}", {"uri": uri})
        if await self._edit(("subscribe", uri)):
            self._following.stop(uri)
        return {}

    async def _unsubscribe(self, call: Call) -> Fields:
        await self._edit(("unsubscribe", param(call.params, "uri", str)))
        return {}

    def close(self) -> None:
        self._following.stop_all()
        for reply in list(self.running):
            reply.cancel()


_OWN_METHODS = {
    "initialize": Conversation._initialize,
    "ping": Conversation._ping,
    "logging/setLevel": Conversation._set_level,
    "resources/subscribe": Conversation._subscribe,
    "resources/unsubscribe": Conversation._unsubscribe,
}


def _notifier(reply: Reply, token: Raw | None) -> Notify:
    def notify(method: str, params: Fields) -> None:
        if method == names.PROGRESS and token is not None:
            params = params | {names.PROGRESS_KEY: token}
        reply.push(jsonrpc.notification(method, params))

    return notify

"""Clients of the revisions with `initialize`, and bare requests that name no revision."""

import asyncio
from contextlib import suppress
from time import monotonic

from msgspec import Raw
from msgspec.structs import replace

from gateway.doors import shapes
from gateway.doors.modern import check_headers
from gateway.doors.questions import Questions
from gateway.doors.requests import MAX_CAPABILITIES, Reply, Request, Visitor, call_of
from gateway.protocol import jsonrpc, names
from gateway.protocol.calls import NO_CAPABILITIES, Call, Fields, Handler, Notify
from gateway.protocol.faults import Code, Fault
from gateway.protocol.jsonrpc import Id, Message, fields_of, members, param, raw
from gateway.runtime.chores import Chores, first_of

MAX_SUBSCRIPTIONS = 100

_NOT_LEGACY = (names.LISTEN, "tasks/update")
_TASKS: dict[str, object] = {"cancel": {}, "requests": {"tools": {"call": {}}}}
_EVERY_CHANGE = fields_of(notifications=dict.fromkeys(names.CHANGE_FLAGS.values(), True))


class Conversation:
    """What a legacy client has said so far. With no `version` it is a bare request, whose result stays as it is."""

    def __init__(self, handler: Handler, question_timeout: float, version: str = "") -> None:
        self._handler = handler
        self._question_timeout = question_timeout
        self._questions = Questions()
        self._log_level: str | None = None
        self._subscriptions: dict[str, asyncio.Task[object]] = {}
        self._chores = Chores()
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
                return await own(self, call)
            if call.method in _NOT_LEGACY:
                raise Fault(Code.NO_METHOD, f"Method not found: {call.method}")
            call.capabilities = self.capabilities
            token = call.meta.pop(names.PROGRESS_KEY, None)
            if reply.streams and (token is not None or self._log_level is not None):
                call.wants_progress, call.log_level = token is not None, self._log_level
                call.notify = _notifier(reply, token)
            outcome = await self._handler(call)
            while self.version and outcome.needs_input:  # tickets cap the rounds
                asked = members(outcome.fields.get("inputRequests"))
                answers = await self._questions.ask(asked, self.capabilities, reply, self._question_timeout)
                state = {"requestState": outcome.fields["requestState"], "inputResponses": raw(answers)}
                outcome = await self._handler(replace(call, params=call.params | state))
        except Fault as fault:
            if fault.kind is Code.NO_RESOURCE and self.version:
                fault.code = -32002
            raise
        finally:
            del self.running[reply]
            self.used = monotonic()
        return shapes.for_legacy(call.method, outcome.fields, self.version) if self.version else outcome.fields

    def hear(self, message: Message) -> None:
        """Takes a notification, or the answer to a question."""
        self.used = monotonic()
        if message.method is None:
            self._questions.answer(message)
        elif message.method == names.CANCELLED:
            request_id = jsonrpc.read_id((message.params or {}).get("requestId"))
            for reply in [reply for reply, running in self.running.items() if running == request_id is not None]:
                reply.cancel()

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
        self.version = requested if requested in names.LEGACY else names.LEGACY[0]
        self.capabilities, self._log_level, self.established = declared, "", True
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
            self._log_level = level
        return {}

    async def listen(self, visitor: Visitor, stream: Reply) -> None:
        """Sends list changes and resource updates on `stream`, until cancelled or the door stops."""
        if self.stream is not None:
            self.stream.cancel()  # a client that reconnects has given up on the old one
        self.stream, self.running[stream] = stream, None
        call = call_of(Request(0, names.LISTEN, dict(_EVERY_CHANGE), {}), visitor)
        call.notify = lambda method, params: (
            stream.push(b"") if method == names.ACKNOWLEDGED else self._tell(method, {})
        )
        try:
            await self._handler(call)
        finally:
            del self.running[stream]
            self.used = monotonic()
            if self.stream is stream:
                self.stream = None

    def _tell(self, method: str, params: Fields) -> None:
        if self.stream is not None:
            self.stream.push(jsonrpc.notification(method, {k: v for k, v in params.items() if k != "_meta"}))

    async def _subscribe(self, call: Call) -> Fields:
        uri = param(call.params, "uri", str)
        if not self.established:
            raise Fault(Code.INVALID_REQUEST, "resources/subscribe needs a session: send initialize first")
        if uri in self._subscriptions:
            return {}
        if len(self._subscriptions) >= MAX_SUBSCRIPTIONS:
            raise Fault(Code.INVALID_PARAMS, f"a session may subscribe to at most {MAX_SUBSCRIPTIONS} resources")
        honoured: asyncio.Future[bool] = asyncio.get_running_loop().create_future()

        def notify(method: str, params: Fields) -> None:
            if method == names.ACKNOWLEDGED:
                honoured.set_result("resourceSubscriptions" in members(params["notifications"]))
            else:
                self._tell(method, params)

        wish = fields_of(notifications={"resourceSubscriptions": [uri]})
        listen = replace(call, method=names.LISTEN, params=wish, notify=notify, capabilities=self.capabilities)

        async def follow() -> object:
            return await self._handler(listen)

        task = self._subscriptions[uri] = self._chores.start(follow())
        task.add_done_callback(lambda _: self._subscriptions.get(uri) is task and self._subscriptions.pop(uri))
        await first_of(task, honoured)
        if task.done() and not task.cancelled():
            task.result()
        if not (honoured.done() and honoured.result()):
            task.cancel()
            raise Fault(Code.NO_RESOURCE, f"No app offers a subscription to {uri[:200]}", {"uri": uri})
        return {}

    async def _unsubscribe(self, call: Call) -> Fields:
        with suppress(KeyError):
            self._subscriptions.pop(param(call.params, "uri", str)).cancel()
        return {}

    def close(self) -> None:
        self._chores.cancel()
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

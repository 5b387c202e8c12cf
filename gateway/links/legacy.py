"""A call as a legacy app wants it. The app's questions come back as `input_required`, as a modern app's would."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from time import monotonic

from msgspec import UNSET, Raw
from msgspec.structs import replace

from gateway.links.audience import Audience
from gateway.links.channel import Channel, Exchange
from gateway.links.hop import Hop
from gateway.links.session import Session
from gateway.protocol import jsonrpc, names
from gateway.protocol.calls import INPUT_REQUIRED, Call, Fields, Notify, Outcome
from gateway.protocol.faults import AppError, Code, Fault, Outage, Reason
from gateway.protocol.jsonrpc import Id, Message, fields_of, members, peek


@lru_cache(maxsize=256)
def told(capabilities: bytes, *, roots: bool = True) -> bytes:
    """What a legacy app is told of a client's capabilities: those that the door can carry."""
    sent = members(Raw(capabilities))
    kept: dict[str, object] = {
        name: {feature: {} for feature in features if feature in members(sent[name])}
        for name, features in (("elicitation", ("form", "url")), ("sampling", ("context", "tools")))
        if name in sent
    }
    if roots and "roots" in sent:
        kept["roots"] = {}
    if ui := members(sent.get("extensions")).get(names.UI_EXTENSION):
        kept["extensions"] = {names.UI_EXTENSION: ui}
    return jsonrpc.encode(kept)


class Legacy:
    def __init__(self, channel: Channel, hop: Hop, capabilities: bytes) -> None:
        self._hop = hop
        self._told = members(Raw(capabilities))
        self._subscribers: dict[str, list[Notify]] = {}
        self.session = Session(channel, hop, Raw(capabilities), self._hear)
        self.audience = Audience(hop.door.sole_client is not None)
        self.freed: Callable[[], None] | None = None
        self.used = monotonic()

    @property
    def in_use(self) -> bool:
        return bool(self.audience.calls or self._subscribers)

    async def request(self, call: Call, retried: bool = False) -> Outcome:
        session = self.session
        self.used = monotonic()
        session.last_call.authorization = call.authorization
        if not session.is_open:
            await session.open(call)
        generation, had_id = session.generation, session.has_id
        try:
            if call.method == names.DISCOVER:
                return Outcome({})
            if call.method == names.LISTEN:
                return await self._listen(call)
            if call.route is not None and call.route.needs_task and "task" not in call.params:
                return await self._run_as_task(call)
            return await self._send(call)
        except Fault as fault:
            if not (had_id and _says_forgotten(fault)):
                raise
            session.expire(generation)
            if retried:
                raise
        return await self.request(call, retried=True)

    async def _send(self, call: Call) -> Outcome:
        session = self.session
        params: dict[str, object] = dict(call.params)
        if "requestState" in params:
            raise Fault(Code.INVALID_PARAMS, "the call that asked this question has ended")
        params.pop("inputResponses", None)
        exchange = session.channel.open(call, self._hear)
        if call.wants_progress:
            params["_meta"] = {**call.meta, names.PROGRESS_KEY: exchange.id}
        elif call.meta:
            params["_meta"] = call.meta
        if call.route is not None:
            self.audience.join(exchange)
        try:
            if call.route is not None and (self._told or call.log_level is not None):
                await self._prepare(call)
                if not session.is_open:  # it was lost meanwhile
                    await session.open(call)
            await exchange.send(jsonrpc.request(exchange.id, call.method, params), session.headers(call))
            return await self._conclude(exchange, await exchange.first())
        except BaseException:
            self._leave(exchange)
            raise

    async def _prepare(self, call: Call) -> None:
        """Servers send questions and logs on the GET stream unless their author tied them to the request."""
        session, logs = self.session, call.log_level is not None and "logging" in self._hop.capabilities
        if (logs or self._told) and session.may_attend:
            await session.attend()
        if self._told and self.audience.may_hear_of_abandoned:
            await self._catch_up()
        if logs and call.log_level and not session.verbose:
            with suppress(AppError):
                await session.ask("logging/setLevel", {"level": "debug"})  # each call filters by its own level
            session.verbose = True

    async def _catch_up(self) -> None:
        """An app that stalled may yet ask for a call that was given up. Once it answers a ping, it has read of that."""
        audience, abandoned = self.audience, self.audience.abandoned
        await asyncio.sleep(0)  # the cancellation goes first
        with suppress(Fault):
            await self.session.ask("ping", {})
        audience.forgotten = max(audience.forgotten, abandoned)

    async def _conclude(self, exchange: Exchange, message: Message | Outage) -> Outcome:
        while isinstance(message, Message) and message.method is not None:
            if (asking := self._park(exchange, message)) is not None:
                return asking
            self._dismiss(message)
            message = await exchange.next()
        outcome = exchange.outcome(message)
        self._leave(exchange)
        if exchange.call.route is not None and exchange.call.route.needs_task:
            return Outcome(_told_of(exchange.call, outcome.fields))
        return outcome

    async def _cancel(self, exchange: Exchange, then: Callable[[], object]) -> None:
        await self.session.tell(jsonrpc.notification(names.CANCELLED, {"requestId": exchange.id}))
        then()

    def _leave(self, exchange: Exchange, then: Callable[[], object] = bool) -> None:
        if not exchange.settled and exchange.call.delivered:
            self.audience.abandoned += exchange in self.audience.calls
            self.session.later(partial(self._cancel, exchange, then))
        exchange.close()
        self.audience.calls.pop(exchange, None)
        for question in exchange.unasked():
            self._unclaimed(question)
        if self.freed is not None:
            self.freed()

    def _park(self, exchange: Exchange, question: Message) -> Outcome | None:
        call = exchange.call
        if call.method not in names.ASKING_METHODS or names.QUESTIONS.get(question.method or "") not in self._told:
            return None

        async def resume(retry: Call) -> Outcome:
            retry.delivered = True
            exchange.call = retry
            try:
                answer = members(retry.params.get("inputResponses")).get(names.PARKED_QUESTION)
                if answer is not None:
                    await self._answer(exchange, _reply(question, answer))
                elif not exchange.settled:
                    return await self._conclude(exchange, question)
                else:
                    self._unclaimed(question)
                return await self._conclude(exchange, await exchange.next())
            except BaseException as error:
                if isinstance(error, Outage):
                    error.delivered = True
                self._leave(exchange)
                raise

        def abandon() -> None:
            exchange.unwatch()
            self._leave(exchange, lambda: self._dismiss(question, "the client did not answer"))

        key = self._hop.parked.park(call.caller, resume, abandon, call.parking)
        if key is None:
            return None
        exchange.call = replace(call, notify=None)  # that request's stream is about to end
        if call.parking is not None:
            call.parking.ended, call.parking.progress = exchange.end(), self._pass_progress
        asked = {names.PARKED_QUESTION: {"method": question.method, "params": _told_of(call, question.params or {})}}
        return Outcome({"resultType": INPUT_REQUIRED} | fields_of(inputRequests=asked, requestState=key))

    def _pass_progress(self, params: Fields) -> None:
        self.session.later(partial(self.session.tell, jsonrpc.notification(names.PROGRESS, params)))

    async def _answer(self, exchange: Exchange, answer: bytes) -> None:
        """It is sent even if the call has ended: on a shared stream the question may have been another call's."""
        try:
            await self.session.tell(answer)
        except Outage:
            if not exchange.settled:
                raise

    def _unclaimed(self, question: Message) -> None:
        """Its call has ended. Only for a single client can it have been another call's."""
        (self._dismiss if self._hop.door.sole_client is None else self._rehome)(question)

    def _rehome(self, question: Message) -> None:
        if question.method in names.QUESTIONS and (asked := self.audience.pick(to_ask=True)) is not None:
            asked.take(question)
        else:
            self._dismiss(question)

    def _dismiss(self, question: Message, why: str = "the gateway cannot ask a client this now") -> None:
        if question.method == "ping":
            reply = _reply(question, Raw(b"{}"))
        else:
            reply = jsonrpc.error_response(_id(question), Fault(Code.NO_METHOD, why))
        self.session.later(lambda: self.session.tell(reply))

    def _hear(self, exchange: Exchange | None, message: Message) -> None:
        if message.method == names.RESOURCE_UPDATED:
            self._pass_update(message.params or {})
        elif message.id is not UNSET:
            self._rehome(message)
        elif message.method != names.CANCELLED:  # an answer that the app no longer wants does it no harm
            guess = exchange is None and message.method != names.PROGRESS
            self._hop.hear(self.audience.pick() if guess else exchange or self._owner(message), message)

    def _owner(self, progress: Message) -> Exchange | None:
        token = peek((progress.params or {}).get(names.PROGRESS_KEY), int, 0)
        return next((exchange for exchange in self.audience.calls if exchange.id == token), None)

    async def _run_as_task(self, call: Call) -> Outcome:
        """For a tool that runs only as a task, and a client that asked for none."""
        created = await self._send(replace(call, params={**call.params, "task": Raw(b"{}")}))
        call.delivered = True
        task_id = members(created.fields.get("task")).get("taskId")
        if task_id is None:
            return created
        try:
            return await self._send(replace(call, method="tasks/result", params={"taskId": task_id}))
        except Outage as outage:
            outage.delivered = True
            raise
        except asyncio.CancelledError:
            self.session.later(lambda: self.session.ask("tasks/cancel", {"taskId": task_id}))
            raise

    async def _listen(self, call: Call) -> Outcome:
        session, notify = self.session, call.notify or (lambda method, params: None)
        wanted = members(call.params.get("notifications"))
        uris = peek(wanted.get("resourceSubscriptions"), list[str], [])
        stream = await session.attend()
        for uri in uris:
            self._subscribers.setdefault(uri, []).append(notify)
        try:
            for uri in uris:
                await session.ask("resources/subscribe", {"uri": uri})
            if uris or not stream.done():
                notify(names.ACKNOWLEDGED, fields_of(notifications={"resourceSubscriptions": uris}))
            await asyncio.wait([stream])
            ended = Outage(Reason.UNREACHABLE, "lost its session") if stream.cancelled() else stream.result()
            if uris and ended.app_status == 405:
                await asyncio.Event().wait()  # updates can still come with the replies to calls
            raise Outage(ended.reason, ended.message, app_status=ended.app_status)
        finally:
            for uri in uris:
                self._unsubscribe(uri, notify)

    def _unsubscribe(self, uri: str, notify: Notify) -> None:
        self._subscribers[uri].remove(notify)
        if not self._subscribers[uri]:
            del self._subscribers[uri]

            async def unless_wanted_again() -> None:
                if self.session.is_open and uri not in self._subscribers:
                    await self.session.ask("resources/unsubscribe", {"uri": uri})

            self.session.later(unless_wanted_again)

    def _pass_update(self, params: Fields) -> None:
        updated = peek(params.get("uri"), str, "")
        for uri, subscribers in self._subscribers.items():
            if updated == uri or updated.startswith(uri.rstrip("/") + "/"):  # it may be a part of the resource
                for notify in subscribers:
                    notify(names.RESOURCE_UPDATED, params)


def _told_of(call: Call, fields: Fields) -> Fields:
    """A client that asked for no task hears of none, though the door has run its call as one."""
    meta = members(fields.get("_meta"))
    if call.route is None or not call.route.needs_task or "task" in call.params or names.RELATED_TASK_KEY not in meta:
        return fields
    del meta[names.RELATED_TASK_KEY]
    rest = {name: value for name, value in fields.items() if name != "_meta"}
    return rest | fields_of(_meta=meta) if meta else rest


def _says_forgotten(fault: Fault) -> bool:
    """The specification says 404. Servers made from the TypeScript SDK's example say 400, without our id."""
    if isinstance(fault, Outage):
        return fault.app_status in (400, 404) and not fault.delivered
    return fault.app_status == 404 and fault.kind is not Code.NO_METHOD


def _id(question: Message) -> Id:
    return question.id if isinstance(question.id, int | str) else ""


def _reply(question: Message, answer: Raw) -> bytes:
    if error := members(answer).get("error"):
        return jsonrpc.encode({"jsonrpc": "2.0", "id": _id(question), "error": error})
    return jsonrpc.response(_id(question), answer)

"""A call that another node must serve: the one with the app's process, or with the call that waits for an answer."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

import msgspec
from msgspec import Raw, Struct

from gateway.protocol.calls import NOBODY, Call, Caller, Credential, Fields, Notify, Outcome, Parking, Route
from gateway.protocol.faults import AppError, Code, Fault, Outage, Reason, Refusal, Unknown
from gateway.protocol.jsonrpc import decode_fields, encode
from gateway.runtime.bus import Bus, Gone, Note
from gateway.runtime.chores import Chores, first_of

Serve = Callable[[str, Call], Awaitable[Outcome]]

_pack = msgspec.msgpack.Encoder().encode
_NOT_PASSED = (b"authorization", b"cookie")
_CLASSES = {kind.__name__: kind for kind in (Fault, AppError, Outage, Refusal, Unknown)}


class _Call(Struct, array_like=True):
    target: str
    method: str
    caller: Caller
    params: bytes
    meta: bytes
    name: str
    view: str
    headers: dict[bytes, bytes]
    via: tuple[str, ...]
    credential: Credential
    capabilities: bytes
    listens: bool
    wants_progress: bool
    log_level: str | None
    route: Route | None
    authorization: bytes
    app: str
    trace: bytes
    may_park: bool


class _Fault(Struct, array_like=True):
    type: str
    kind: str
    data: bytes
    attributes: dict[str, str | int | bool]


class _Reply(Struct, array_like=True):
    fields: bytes = b""  # empty when the call failed
    fault: _Fault | None = None


_unpack_call = msgspec.msgpack.Decoder(_Call).decode
_unpack_reply = msgspec.msgpack.Decoder(_Reply).decode
_unpack_note = msgspec.msgpack.Decoder(tuple[str | None, bytes]).decode


class Relay:
    """A call that parks is answered by a note with no method.

    Its request then stays open until the app stops waiting, and to cancel the request is to abandon the call.
    """

    def __init__(self, bus: Bus, topic: str, serve: Serve | None) -> None:
        self.node = bus.node
        self.longest_parking: float | None = None  # needed unless every asker ends its request
        self._bus = bus
        self._topic = topic
        self._loop = asyncio.get_running_loop()
        self._chores = Chores()
        self._parked: dict[bytes, Parking] = {}  # by the `requestState` that was given out
        if serve is not None:
            bus.serve(f"{topic} progress", self._pass_progress)
            bus.serve(topic, lambda payload, note: self._answer(serve, _unpack_call(payload), note))

    async def call(self, node: str, target: str, call: Call) -> Outcome:
        notify, parking = call.notify, call.parking
        parked: asyncio.Future[bytes] = self._loop.create_future()

        def hear(payload: bytes) -> None:
            method, params = _unpack_note(payload)
            if method is None:
                parked.set_result(params)
            elif notify is not None:
                notify(method, decode_fields(params))

        call.delivered = True
        asking = self._ask(node, _pack(_sendable(target, call)), hear)
        if parking is None:
            return await asking
        request = self._chores.start(asking)
        try:
            await first_of(request, parked)
        except asyncio.CancelledError:
            request.cancel()
            raise
        if not parked.done():
            return request.result()
        parking.ended = self._chores.start(first_of(request))
        parking.abandon = partial(_cancel, request)
        outcome = Outcome(decode_fields(parked.result()))
        parking.progress = partial(self._tell_progress, node, bytes(outcome.fields["requestState"]))
        return outcome

    def _tell_progress(self, node: str, state: bytes, params: Fields) -> None:
        self._bus.tell(f"{self._topic} progress", _pack((state, encode(params))), node)

    async def _pass_progress(self, payload: bytes, note: Note) -> bytes:
        state, params = msgspec.msgpack.decode(payload, type=tuple[bytes, bytes])
        if (parking := self._parked.get(state)) and parking.progress is not None:
            parking.progress(decode_fields(params))
        return b""

    async def _ask(self, node: str, request: bytes, hear: Note) -> Outcome:
        if len(request) > self._bus.largest:
            raise Fault(Code.TOO_LARGE, "the request is too large to pass to the replica that must serve it")
        try:
            reply = _unpack_reply(await self._bus.ask(node, self._topic, request, hear))
        except Gone as gone:
            raise Outage(
                Reason.UNREACHABLE, "was reached through a part of the door that is gone", delivered=gone.reached
            ) from None
        fault = reply.fault and _rebuilt(reply.fault)
        if fault and not reply.fields:
            raise fault
        return Outcome(decode_fields(reply.fields), fault if isinstance(fault, Outage) else None)

    async def _answer(self, serve: Serve, sent: _Call, note: Note) -> bytes:
        call = _received(sent, lambda method, params: note(_pack((method, encode(params)))))
        parking = call.parking
        try:
            outcome = await serve(sent.target, call)
        except Fault as fault:
            return _pack(_Reply(fault=_flattened(fault)))
        if parking is None or parking.ended is None or parking.abandon is None:
            reply = _pack(_Reply(encode(outcome.fields), _flattened(outcome.outage) if outcome.outage else None))
            if len(reply) <= self._bus.largest:
                return reply
            why = "gave a result that is too large to pass between replicas"
            return _pack(_Reply(fault=_flattened(Outage(Reason.GARBAGE, why, delivered=True))))
        note(_pack((None, encode(outcome.fields))))
        self._parked[state := bytes(outcome.fields["requestState"])] = parking
        try:
            await asyncio.wait([parking.ended], timeout=self.longest_parking)
        except asyncio.CancelledError:
            parking.abandon()
            raise
        finally:
            del self._parked[state]
        return _pack(_Reply(b"{}"))


def _cancel(request: "asyncio.Task[Outcome]") -> None:
    request.cancel()


def _sendable(target: str, call: Call) -> _Call:
    headers = {name: value for name, value in call.headers.items() if name not in _NOT_PASSED}
    return _Call(
        *(target, call.method, call.caller, encode(call.params), encode(call.meta), call.name, call.view, headers),
        *(call.via, call.credential, bytes(call.capabilities), call.notify is not None, call.wants_progress),
        *(call.log_level, call.route, call.authorization),
        *(call.app, call.trace, call.parking is not None),
    )


def _received(sent: _Call, notify: Notify) -> Call:
    return Call(
        sent.method,
        NOBODY if sent.caller == NOBODY else sent.caller,
        params=decode_fields(sent.params),
        meta=decode_fields(sent.meta),
        name=sent.name,
        view=sent.view,
        headers=sent.headers,
        via=sent.via,
        credential=sent.credential,
        capabilities=Raw(sent.capabilities),
        notify=notify if sent.listens else None,
        wants_progress=sent.wants_progress,
        log_level=sent.log_level,
        route=sent.route,
        authorization=sent.authorization,
        app=sent.app,
        trace=sent.trace,
        parking=Parking() if sent.may_park else None,
    )


def _flattened(fault: Fault) -> _Fault:
    known = next(kind.__name__ for kind in type(fault).__mro__ if kind.__name__ in _CLASSES)
    plain = {name: value for name, value in vars(fault).items() if isinstance(value, str | int) and name != "data"}
    return _Fault(known, fault.kind.name, encode(fault.data) if fault.data else b"", plain)


def _rebuilt(sent: _Fault) -> Fault:
    fault = Exception.__new__(_CLASSES[sent.type])
    Fault.__init__(fault, Code[sent.kind], "", Raw(sent.data))
    vars(fault).update(sent.attributes)
    if isinstance(fault, Outage):
        fault.reason = Reason(fault.reason)
    return fault

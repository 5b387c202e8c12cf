"""Putting an app's questions to a legacy client, on the stream of the request that caused them."""

import asyncio
import itertools
import secrets
from collections.abc import Callable

from msgspec import Raw

from gateway.doors.requests import Reply
from gateway.protocol import jsonrpc, names
from gateway.protocol.calls import Fields, Parking
from gateway.protocol.faults import Code, Fault
from gateway.protocol.jsonrpc import Id, Message, fields_of, members, peek, raw
from gateway.runtime.chores import first_of
from gateway.runtime.sweep import Deadline

_ids = itertools.count(secrets.randbelow(2**48))  # apart from those of other processes that serve the session


class Questions:
    _no_more = ""

    def __init__(self) -> None:
        self._open: dict[object, asyncio.Future[Message]] = {}
        self._relays: dict[object, Callable[[Fields], None]] = {}

    def give_up(self, why: str) -> None:
        """No answer can come any more."""
        self._no_more = why
        for waiting in self._open.values():
            waiting.cancel()

    def answer(self, message: Message) -> bool:
        waiting = self._open.get(message.id)
        if waiting is not None and not waiting.done():
            waiting.set_result(message)
        return waiting is not None

    def progress(self, params: Fields) -> bool:
        relay = self._relays.get(jsonrpc.read_id(params.get(names.PROGRESS_KEY)))
        if relay is not None:
            relay(params)
        return relay is not None

    def _tracked(self, question_id: Id, params: Fields, parking: Parking) -> Fields:
        """Two apps may choose the same progress token, so the client gets one of the door's."""
        meta, pass_on = members(params.get("_meta")), parking.progress
        if pass_on is None or names.PROGRESS_KEY not in meta:
            return params
        self._relays[question_id] = lambda told: pass_on(told | {names.PROGRESS_KEY: meta[names.PROGRESS_KEY]})
        return params | fields_of(_meta=meta | {names.PROGRESS_KEY: question_id})

    async def ask(self, requests: Fields, capabilities: Raw, reply: Reply, timeout: float, parking: Parking) -> Fields:
        """The `inputResponses` for an outcome's `inputRequests`. None of them, if the parked call ends first."""
        if self._no_more:
            raise Fault(Code.INTERNAL, self._no_more)
        questions = {key: _question(members(request), capabilities, reply) for key, request in requests.items()}
        ids: dict[str, Id] = {key: next(_ids) for key in questions}
        try:
            for key, (method, params) in questions.items():
                self._open[ids[key]] = asyncio.get_running_loop().create_future()
                reply.push(jsonrpc.request(ids[key], method, self._tracked(ids[key], params, parking)))
            responses = {}
            with Deadline(timeout):
                for key in questions:
                    answer = self._open[ids[key]]
                    await first_of(answer, parking.ended or answer)
                    if answer.cancelled():
                        raise Fault(Code.INTERNAL, self._no_more)
                    if not answer.done():
                        return {}
                    responses[key] = _response(key, answer.result())
            return responses
        except TimeoutError:
            raise Fault(Code.INTERNAL, f"the client did not answer a question within {timeout:g} s") from None
        finally:
            for question_id in ids.values():
                self._relays.pop(question_id, None)
                if (waiting := self._open.pop(question_id)).cancelled() or not waiting.done():
                    reply.push(jsonrpc.notification(names.CANCELLED, {"requestId": question_id}))


def _question(request: Fields, capabilities: Raw, reply: Reply) -> tuple[str, Fields]:
    method, params = peek(request.get("method"), str, ""), members(request.get("params"))
    needed = names.QUESTIONS.get(method)
    if needed not in members(capabilities) or not reply.streams:
        raise Fault(Code.INVALID_REQUEST, f"the app needs {method[:100]}, which this client cannot be asked")
    if params.get("mode") == Raw(b'"url"') and "elicitationId" not in params:
        params |= fields_of(elicitationId=secrets.token_hex(8))
    return method, params


def _response(key: str, answer: Message) -> Raw:
    if answer.error is None:
        return raw(answer.result or {})
    if key != names.PARKED_QUESTION:
        raise Fault(Code.INTERNAL, f"the client did not answer the app's question: {answer.error.message[:300]}")
    return raw({"error": {"code": answer.error.code, "message": answer.error.message}})

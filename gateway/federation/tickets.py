"""Every `requestState` that the door returns is a ticket: good once, for one caller's retry of one request."""

import hashlib
import secrets
from contextlib import suppress
from time import monotonic

import msgspec
from msgspec import Raw, Struct

from gateway.protocol.calls import Call, Caller, Outcome
from gateway.protocol.faults import Code, Fault, Refusal
from gateway.protocol.jsonrpc import encode, peek, raw
from gateway.protocol.seal import Seal
from gateway.runtime.recent import Recent

MAX_ROUNDS = 32
MAX_OPEN = 1000  # for each caller


class Ticket(Struct, array_like=True):
    node: str
    app: str
    round: int
    nonce: str
    state: str | None  # the app's own


def _number(text: str) -> float | int:
    number = float(text)
    return int(number) if number.is_integer() else number


_decode_arguments = msgspec.json.Decoder(float_hook=_number).decode


def binding(call: Call) -> list[str]:
    """What a retry must repeat. A client may spell the same arguments in another way."""
    arguments = bytes(call.params.get("arguments") or b"{}")
    with suppress(msgspec.DecodeError):  # an integer of thousands of digits must be repeated as it was spelt
        arguments = msgspec.json.encode(_decode_arguments(arguments) or {}, order="sorted")
    digest = hashlib.sha256(arguments).hexdigest()
    return ["ticket", encode(call.caller).decode(), call.method, call.name, digest]


class Tickets:
    def __init__(self, seal: Seal, node: str, lifetime: float) -> None:
        self._node = node
        self._seal = seal
        self._lifetime = lifetime
        self._open: Recent[Caller, Recent[str, float]] = Recent(10_000)

    def issue(self, call: Call, app: str, previous: Ticket | None, outcome: Outcome) -> Outcome:
        number = previous.round + 1 if previous else 1
        if number > MAX_ROUNDS:
            if call.parking is not None and call.parking.abandon is not None:
                call.parking.abandon()
            raise Fault(Code.INTERNAL, f"{app} asked for input more than {MAX_ROUNDS} times in one call")
        ticket = Ticket(
            self._node, app, number, secrets.token_hex(8), peek(outcome.fields.get("requestState"), str, None)
        )
        own = self._open.use(call.caller)
        if own is None:
            own = self._open.put(call.caller, Recent(MAX_OPEN))
        own.put(ticket.nonce, monotonic() + self._lifetime)
        return Outcome(outcome.fields | {"requestState": raw(self._seal.close(ticket, binding(call)))})

    def read(self, call: Call, state: Raw) -> Ticket:
        ticket = self._seal.open(peek(state, str, ""), Ticket, binding(call))
        if ticket is None:
            raise _void()
        return ticket

    def redeem(self, call: Call, ticket: Ticket) -> None:
        """Only the node that issued a ticket can."""
        own = self._open.get(call.caller)
        if own is None or own.pop(ticket.nonce, 0) < monotonic():
            raise _void()


def _void() -> Fault:
    return Refusal(Code.INVALID_PARAMS, "requestState is not valid for this request, has expired, or was used")

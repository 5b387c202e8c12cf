"""Calls to legacy apps that wait for the client to answer a question."""

import asyncio
import secrets
from collections.abc import Callable
from typing import NamedTuple

from gateway.protocol.calls import Call, Caller, Handler, Outcome, Parking
from gateway.protocol.faults import Code, Fault
from gateway.protocol.jsonrpc import peek

MAX_PARKED = 1000  # for each app
MAX_PARKED_FOR_A_CALLER = 100
_PREFIX = "fleetdoor-parked-"


class _Waiting(NamedTuple):
    caller: Caller
    resume: Handler
    expiry: asyncio.TimerHandle


class Parked:
    """The key of a parked call is its `requestState`, so to the rest of the door the app looks modern."""

    def __init__(self, lifetime: float) -> None:
        self._lifetime = lifetime
        self._waiting: dict[str, _Waiting] = {}

    def __len__(self) -> int:
        return len(self._waiting)

    def park(self, caller: Caller, resume: Handler, abandon: Callable[[], None], parking: Parking | None) -> str | None:
        """None when there is no room."""
        own = sum(waiting.caller == caller for waiting in self._waiting.values())
        if len(self._waiting) >= MAX_PARKED or own >= MAX_PARKED_FOR_A_CALLER:
            return None
        key = _PREFIX + secrets.token_hex(12)

        def expire() -> None:
            if waiting := self._waiting.pop(key, None):
                waiting.expiry.cancel()
                abandon()

        if parking is not None:
            parking.abandon = expire
        self._waiting[key] = _Waiting(caller, resume, asyncio.get_running_loop().call_later(self._lifetime, expire))
        return key

    def holds(self, call: Call) -> bool:
        return _key(call).startswith(_PREFIX)

    async def resume(self, call: Call) -> Outcome:
        waiting = self._waiting.pop(_key(call), None)
        if waiting is None:
            raise Fault(Code.INVALID_PARAMS, "the call that asked this question has ended")
        waiting.expiry.cancel()
        return await waiting.resume(call)


def _key(call: Call) -> str:
    return peek(call.params.get("requestState"), str, "")

"""An app that failed a list: who need not wait for it again, and the one probe that keeps asking."""

import asyncio
from collections.abc import Callable
from time import monotonic
from typing import NamedTuple

from gateway.protocol.calls import NOBODY, Call, Caller, Handler
from gateway.protocol.faults import Fault, Outage, Reason
from gateway.runtime.chores import Backoff, Chores
from gateway.runtime.recent import Recent

_MAX_CALLERS = 10_000
_CALLERS_A_ROUND = 8
# While nobody listens. A hang spares its caller a wait; any other trouble is kept only for a listener about to come.
_FORGET_HANG_AFTER, _FORGET_AFTER = 600.0, 20.0
_ANNOUNCED_BY_THE_LINK = (Reason.STARTING, Reason.EXITED, Reason.MISCONFIGURED, Reason.OVERLOADED)


class _Trouble(NamedTuple):
    call: Call
    outage: Outage
    since: float


class Vigil:
    def __init__(
        self, ask: Handler, changed: Callable[[Caller | None], None], listened_to: Callable[[], bool], chores: Chores
    ) -> None:
        self._ask = ask
        self._changed = changed
        self._listened_to = listened_to
        self._chores = chores
        self._probing = False
        self._backoff = Backoff(0.1, 2)
        self.troubled: Recent[Caller, _Trouble] = Recent(_MAX_CALLERS)

    def hang_for(self, call: Call) -> Outage | None:
        caller = call.caller
        for trouble in (self.troubled.get(caller), self.troubled.get(NOBODY)):
            if trouble is not None and trouble.outage.reason is Reason.TIMEOUT:
                if trouble.call.caller == caller:  # the next probe asks what the caller asks now
                    self.troubled[caller] = trouble._replace(call=call, since=monotonic())
                return trouble.outage
        return None

    def failed(self, call: Call, outage: Outage) -> None:
        if outage.reason in _ANNOUNCED_BY_THE_LINK:
            self.troubled.pop(call.caller, None)
            self.troubled.pop(NOBODY, None)
            return
        self.troubled.put(call.caller, _Trouble(call, outage, monotonic()))
        if not self._probing:
            self._probing = True
            self._backoff.reset()
            self._chores.start(self._probe(Call(call.method, NOBODY, via=call.via)))

    def answered(self, caller: Caller) -> None:
        if self.troubled.pop(NOBODY, None):
            if caller is NOBODY:  # it was down for everyone, so it is back for everyone
                self.troubled.clear()
            self.troubled.pop(caller, None)
            self._changed(None)
        elif self.troubled.pop(caller, None):
            self._changed(caller)

    async def _probe(self, anonymous: Call) -> None:
        try:
            while self.troubled:
                troubles = list(self.troubled.values())
                if self._listened_to() or any(trouble.outage.reason is Reason.TIMEOUT for trouble in troubles):
                    turn = [trouble.call for trouble in troubles if trouble.call.caller is not NOBODY]
                    await self._round(anonymous, turn[:_CALLERS_A_ROUND])
                if not self._listened_to():
                    self._forget()
                await self._backoff.pause()
        finally:
            self._probing = False

    async def _round(self, anonymous: Call, calls: list[Call]) -> None:
        outage, *others = await asyncio.gather(*(self._try(call) for call in (anonymous, *calls)))
        # An app may turn away a probe with no caller for being one. That is an outage only if callers fare no better.
        if outage is None or outage.reason not in (Reason.TIMEOUT, Reason.UNREACHABLE) or not self.troubled:
            self.troubled.pop(NOBODY, None)
        elif all(other is not None and other.reason is outage.reason for other in others):
            if NOBODY not in self.troubled:
                self._changed(None)
            self.troubled.put(NOBODY, _Trouble(anonymous, outage, monotonic()))

    async def _try(self, call: Call) -> Outage | None:
        try:
            await self._ask(call)
        except Fault as fault:
            outage = as_outage(fault)
            everyone = self.troubled.get(NOBODY)
            if everyone and everyone.outage.reason is Reason.TIMEOUT is not outage.reason:
                del self.troubled[NOBODY]
            if call.caller is not NOBODY and (trouble := self.troubled.get(call.caller)):
                self.troubled.put(call.caller, trouble._replace(outage=outage))
            return outage
        self.answered(call.caller)
        return None

    def _forget(self) -> None:
        for caller, (_, outage, since) in list(self.troubled.items()):
            if monotonic() - since > (_FORGET_HANG_AFTER if outage.reason is Reason.TIMEOUT else _FORGET_AFTER):
                del self.troubled[caller]


def as_outage(fault: Fault) -> Outage:
    fault.caught()
    if isinstance(fault, Outage):
        return fault
    return Outage(Reason.ERROR, f"sent the error {fault.code}: {fault.message}")

"""Counts of calls and their latency. Every label is an app's name or comes from a short fixed set."""

from asyncio import CancelledError
from bisect import bisect_left
from collections import Counter
from time import monotonic

from gateway.protocol.calls import Call, Handler, Outcome
from gateway.protocol.events import Event, Recorder
from gateway.protocol.faults import Code, Fault, Outage, Refusal
from gateway.protocol.headers import id_for_logs
from gateway.protocol.verdicts import of_fault, of_outcome
from gateway.runtime.log import log

BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)
_LOGGED_A_SECOND = 20

Series = list[float]
"""The calls that took up to each of `BOUNDS`, those that took longer, and the sum of their seconds."""


class Meter:
    """As a `Recorder` it counts the front's refusals on their way to the audit log."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._second = self._logged = 0
        self.calls: dict[tuple[str, str], Series] = {}  # by app and outcome
        self.refusals: Counter[str] = Counter()

    def note(self, event: Event) -> None:
        self._recorder.note(event)

    def tally(self, actor: str, action: str, target: str, outcome: str) -> None:
        self.refusals[outcome] += 1
        self._recorder.tally(actor, action, target, outcome)

    def guard(self, inner: Handler) -> Handler:
        calls = self.calls

        async def handle(call: Call) -> Outcome:
            began, verdict = monotonic(), "error"
            try:
                outcome = await inner(call)
                verdict = of_outcome(outcome)
                if outcome.outage is not None:
                    self._log(call, verdict, outcome.outage)
                return outcome
            except Fault as fault:
                verdict = of_fault(fault)
                self._refused(call, verdict, fault)
                raise
            except CancelledError:
                verdict = "cancelled"
                raise
            finally:
                if call.route is not None:
                    seconds, key = monotonic() - began, (call.route.app, verdict)
                    series = calls.get(key) or calls.setdefault(key, [0] * (len(BOUNDS) + 2))
                    series[bisect_left(BOUNDS, seconds)] += 1
                    series[-1] += seconds

        return handle

    def _refused(self, call: Call, verdict: str, fault: Fault) -> None:
        if isinstance(fault, Refusal) or fault.kind in (Code.RATE_LIMITED, Code.OUT_OF_SERVICE):
            self.refusals["out_of_service" if fault.kind is Code.OUT_OF_SERVICE else verdict] += 1
        elif isinstance(fault, Outage):
            self._log(call, verdict, fault)

    def _log(self, call: Call, verdict: str, outage: Outage) -> None:
        if (second := int(monotonic())) != self._second:
            self._second, self._logged = second, 0
        self._logged += 1
        if self._logged <= _LOGGED_A_SECOND:  # an app that is down must not flood the log
            app, reason = call.route and call.route.app, outage.reason.value
            log.warning("call failed", request_id=id_for_logs(call.headers), app=app, outcome=verdict, reason=reason)

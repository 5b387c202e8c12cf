"""Limits for each caller, and for each app, so that neither can starve the rest."""

import math
from collections.abc import Awaitable, Callable
from time import monotonic

from gateway.config.schema import Limits
from gateway.protocol.calls import Call, Caller, Handler, Outcome
from gateway.protocol.faults import Code, Fault, Outage, Reason
from gateway.protocol.names import LISTEN
from gateway.runtime.recent import Recent

# For untrusted callers. Trusted ones have no limit unless the config sets one.
DEFAULT_RPM = 600
DEFAULT_CALLS = 100
DEFAULT_LISTENERS = 200
MAX_BUCKETS = 100_000


def too_many(message: str, seconds: float) -> Fault:
    wait = max(1, math.ceil(seconds))
    headers = ((b"retry-after", b"%d" % wait),)
    return Fault(Code.RATE_LIMITED, f"{message}; try again in {wait} s", {"retryAfter": wait}, headers)


class Buckets:
    """For each caller, the time at which its allowance will be whole again."""

    def __init__(self) -> None:
        self._whole_at: Recent[str, float] = Recent(MAX_BUCKETS)

    def take(self, caller: str, rpm: int) -> float:
        """Zero, or the seconds until a request will be let through."""
        now = monotonic()
        whole_at = max(self._whole_at.get(caller, now), now) + 60 / rpm
        wait = whole_at - now - 60
        if wait > 1e-6:
            return wait
        self._whole_at.put(caller, whole_at)
        return 0


class Limiter:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._buckets = Buckets()
        self._calls: dict[str, int] = {}
        self._listeners: dict[str, int] = {}

    def guard(self, inner: Handler) -> Handler:
        async def counted(call: Call) -> Outcome:
            caller, listens = call.caller, call.method == LISTEN
            counts = self._listeners if listens else self._calls
            self._admit(caller, counts.get(caller.id, 0), listens)
            counts[caller.id] = counts.get(caller.id, 0) + 1
            try:
                return await inner(call)
            finally:
                if left := counts.pop(caller.id) - 1:
                    counts[caller.id] = left

        def handle(call: Call) -> Awaitable[Outcome]:
            limits = self.limits
            limited = limits.rate_limit_rpm or limits.max_calls_per_caller or limits.max_listeners_per_caller
            return counted(call) if limited or not call.caller.trusted else inner(call)

        return handle

    def _admit(self, caller: Caller, in_flight: int, listens: bool) -> None:
        limits, trusted = self.limits, caller.trusted
        if listens:
            most = limits.max_listeners_per_caller or (math.inf if trusted else DEFAULT_LISTENERS)
        else:
            most = limits.max_calls_per_caller or (math.inf if trusted else DEFAULT_CALLS)
        if in_flight >= most:
            raise too_many(f"this caller already has {most} {'listeners' if listens else 'requests in flight'}", 1)
        rpm = limits.rate_limit_rpm or (0 if trusted else DEFAULT_RPM)
        if rpm and (wait := self._buckets.take(caller.id, rpm)):
            raise too_many(f"this caller is over its limit of {rpm} requests a minute", wait)

    def guard_app(self, inner: Handler, in_flight: Callable[[], int]) -> Handler:
        def handle(call: Call) -> Awaitable[Outcome]:
            # An answer to a question is let through: it lets a call end.
            if in_flight() >= self.limits.max_calls_per_app and "requestState" not in call.params:
                raise Outage(Reason.OVERLOADED, f"already has {self.limits.max_calls_per_app} requests in flight")
            return inner(call)

        return handle

"""Limits for each caller, and for each app, so that neither can starve the rest."""

import math
from collections.abc import Awaitable, Callable

from gateway.config.schema import Limits
from gateway.guards.ledger import CROWDED, Ledger
from gateway.protocol.calls import Call, Handler, Outcome
from gateway.protocol.faults import Code, Fault, Outage, Reason
from gateway.protocol.names import LISTEN

# For untrusted callers. Trusted ones have no limit unless the config sets one.
DEFAULT_RPM = 600
DEFAULT_CALLS = 100
DEFAULT_LISTENERS = 200

ClusterRate = Callable[[str, int], Awaitable[float | None]]
"""Spends one request of an allowance that replicas share. Gives the wait, or None if that cannot be known."""


def _too_many(message: str, seconds: float) -> Fault:
    wait = max(1, math.ceil(seconds))
    headers = ((b"retry-after", b"%d" % wait),)
    return Fault(Code.RATE_LIMITED, f"{message}; try again in {wait} s", {"retryAfter": wait}, headers)


class Limiter:
    def __init__(self, limits: Limits, ledger: Ledger, cluster_rate: ClusterRate | None) -> None:
        self.limits = limits
        self._ledger = ledger
        self._cluster_rate = cluster_rate

    def guard(self, inner: Handler) -> Handler:
        async def counted(call: Call) -> Outcome:
            caller, listens, limits = call.caller, call.method == LISTEN, self.limits
            if listens:
                most = limits.max_listeners_per_caller or (math.inf if caller.trusted else DEFAULT_LISTENERS)
            else:
                most = limits.max_calls_per_caller or (math.inf if caller.trusted else DEFAULT_CALLS)
            rpm = limits.rate_limit_rpm or (0 if caller.trusted else DEFAULT_RPM)
            shared = await self._cluster_rate(caller.id, rpm) if rpm and self._cluster_rate else None
            wait = shared or self._ledger.enter(caller.id, listens, most, rpm if shared is None else 0)
            if wait == CROWDED:
                raise _too_many(f"this caller already has {most} {'listeners' if listens else 'requests in flight'}", 1)
            if wait:
                raise _too_many(f"this caller is over its limit of {rpm} requests a minute", wait)
            try:
                return await inner(call)
            finally:
                self._ledger.leave(caller.id, listens)

        def handle(call: Call) -> Awaitable[Outcome]:
            limits = self.limits
            limited = limits.rate_limit_rpm or limits.max_calls_per_caller or limits.max_listeners_per_caller
            return counted(call) if limited or not call.caller.trusted else inner(call)

        return handle

    def guard_shared_app(self, inner: Handler, app: str, parked: Callable[[], int]) -> Handler:
        """`guard_app` for workers, which count together."""
        key = f"\0{app}"  # no caller has this name

        async def handle(call: Call) -> Outcome:
            if not call.route or call.method == LISTEN:
                return await inner(call)
            most = math.inf if "requestState" in call.params else self.limits.max_calls_per_app - parked()
            if self._ledger.enter(key, False, most, 0):
                raise self._overloaded()
            try:
                return await inner(call)
            finally:
                self._ledger.leave(key, False)

        return handle

    def _overloaded(self) -> Outage:
        return Outage(Reason.OVERLOADED, f"already has {self.limits.max_calls_per_app} requests in flight")

    def guard_app(self, inner: Handler, in_flight: Callable[[], int]) -> Handler:
        def handle(call: Call) -> Awaitable[Outcome]:
            # Every list asks every app. An answer to a question is let through too: it lets a call end.
            if call.route and in_flight() >= self.limits.max_calls_per_app and "requestState" not in call.params:
                raise self._overloaded()
            return inner(call)

        return handle

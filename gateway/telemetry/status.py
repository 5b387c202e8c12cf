"""The overview as people read it: the body of `/v1/status`."""

from bisect import bisect_left
from collections.abc import Callable
from itertools import accumulate

from msgspec import Struct

from gateway.protocol.faults import Reason
from gateway.telemetry.meter import BOUNDS
from gateway.telemetry.overview import STEP, AppState

FAILURES = frozenset({"tool_error", "error", "unavailable", "interrupted"})

Reveal = Callable[[str], str]
"""What one caller may read of a text that an app, or another caller's request, produced."""


class LastError(Struct):
    at: float
    reason: str
    text: str


class AppStatus(Struct):
    name: str
    kind: str
    state: str
    detail: str
    restartable: bool
    restarts: int
    asked_at: float | None
    last_error: LastError | None
    calls: dict[str, int]  # by outcome
    failed: int
    mean_ms: float | None
    p95_ms: float | None  # the bound of its bucket; None past the last one
    history: list[tuple[int, int, float]]  # the end of a step, its calls, and their mean in milliseconds


class Status(Struct):
    version: str
    now: float
    endpoint: str
    caller: str
    roles: tuple[str, ...]
    staff: bool
    metrics: bool
    apps: list[AppStatus]
    refusals: dict[str, int]


def _state_of(app: AppState) -> str:
    if not app.process and app.detail:
        return "misconfigured"
    if app.process not in ("", "up"):
        return app.process
    listed, failure = app.listed, app.last_failure
    if app.process:  # these two reasons were about a process that has since come up
        return "failing" if listed and listed.reason not in ("", Reason.STARTING, Reason.EXITED) else "up"
    if listed is None:
        return "unasked"
    failed_at = listed.at if listed.reason else 0
    if failure is not None and failure.reason == Reason.UNREACHABLE and failure.at > listed.at:
        failed_at = failure.at
    # Calls after the last failure of any kind were answered.
    served_since = listed.reason in ("", Reason.UNREACHABLE) and any(
        end - STEP > (failure.at if failure else 0) for end in app.history
    )
    return "failing" if failed_at and not served_since else "up"


def summarise(app: AppState, reveal: Reveal) -> AppStatus:
    calls = {outcome: int(sum(series[:-1])) for outcome, series in sorted(app.calls.items())}
    total, failure = sum(calls.values()), app.last_failure
    *buckets, seconds = [sum(column) for column in zip(*app.calls.values(), strict=True)] or [0]
    rank = bisect_left(list(accumulate(buckets)), 0.95 * total)
    return AppStatus(
        name=app.name,
        kind=app.kind,
        state=_state_of(app),
        detail=reveal(app.detail),
        restartable=bool(app.process),
        restarts=app.restarts,
        asked_at=app.listed.at if app.listed else None,
        last_error=LastError(failure.at, failure.reason, reveal(failure.error)) if failure else None,
        calls=calls,
        failed=sum(count for outcome, count in calls.items() if outcome in FAILURES),
        mean_ms=round(seconds / total * 1000, 3) if total else None,
        p95_ms=BOUNDS[rank] * 1000 if total and rank < len(BOUNDS) else None,
        history=[(end, int(n), round(took / n * 1000, 3)) for end, (n, took) in sorted(app.history.items())],
    )

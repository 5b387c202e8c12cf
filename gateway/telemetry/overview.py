"""The state of a door at one moment, summed over its workers. It asks no app."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable, Iterable
from time import time

import msgspec
from msgspec import Struct

from gateway.runtime.bus import Bus, Note
from gateway.telemetry.meter import Meter, Series

STEP = 5  # seconds that one point of the history covers
_POINTS = 120
_TOPIC = "overview"


class Listed(Struct):
    """How an app took its latest `tools/list`."""

    at: float
    reason: str = ""  # empty if it answered
    error: str = ""


class AppState(Struct):
    name: str
    kind: str  # the config key that declares it: run, socket, command, url or openapi
    process: str = ""  # idle, starting, up or down; empty if the door does not start it
    detail: str = ""
    restarts: int = 0
    listed: Listed | None = None
    last_failure: Listed | None = None
    output: list[str] = []
    calls: dict[str, Series] = {}  # by outcome
    history: dict[int, tuple[float, float]] = {}  # by the time at which a step ended: calls, and their seconds


class Overview(Struct):
    apps: list[AppState]
    refusals: dict[str, int]


class Overseer:
    def __init__(self, meter: Meter, apps: Callable[[], Iterable[AppState]], family: Bus | None) -> None:
        self._meter = meter
        self._apps = apps
        self._family = family
        self._history: dict[str, deque[tuple[int, float, float]]] = {}
        if family is not None:
            family.serve(_TOPIC, self._share)

    async def keep_history(self) -> None:
        before: dict[str, tuple[float, float]] = {}
        while True:
            await asyncio.sleep(STEP - time() % STEP)  # on the same beat in every worker
            totals: dict[str, tuple[float, float]] = {}
            for (app, _), series in self._meter.calls.items():
                count, seconds = totals.get(app, (0, 0))
                totals[app] = count + sum(series[:-1]), seconds + series[-1]
            for app, (count, seconds) in totals.items():
                was = before.get(app, (0, 0))
                if count > was[0]:
                    point = round(time() / STEP) * STEP, count - was[0], seconds - was[1]
                    self._history.setdefault(app, deque(maxlen=_POINTS)).append(point)
            before = totals

    def _own(self) -> Overview:
        apps, oldest = {app.name: app for app in self._apps()}, time() - STEP * _POINTS
        for (name, outcome), series in self._meter.calls.items():
            if name in apps:
                apps[name].calls[outcome] = list(series)
        for name, app in apps.items():
            app.history = {at: (count, seconds) for at, count, seconds in self._history.get(name, ()) if at > oldest}
        return Overview(list(apps.values()), dict(self._meter.refusals))

    async def _share(self, payload: bytes, note: Note) -> bytes:
        return msgspec.msgpack.encode(self._own())

    async def overview(self) -> Overview:
        whole = self._own()
        apps, refusals = {app.name: app for app in whole.apps}, Counter(whole.refusals)
        for reply in (self._family and await self._family.everyone(_TOPIC, b"")) or ():
            part = msgspec.msgpack.decode(reply, type=Overview)
            refusals.update(part.refusals)
            for app in part.apps:
                if app.name in apps:
                    _add(apps[app.name], app)
        return Overview(whole.apps, dict(refusals))


def _add(app: AppState, part: AppState) -> None:
    if part.process:  # only the parent has one
        app.process, app.detail, app.restarts = part.process, part.detail, part.restarts
    app.output = app.output or part.output
    app.listed, app.last_failure = _later(app.listed, part.listed), _later(app.last_failure, part.last_failure)
    for outcome, series in part.calls.items():
        app.calls[outcome] = [a + b for a, b in zip(series, app.calls.get(outcome) or [0] * len(series), strict=True)]
    for at, (count, seconds) in part.history.items():
        own = app.history.get(at, (0, 0))
        app.history[at] = own[0] + count, own[1] + seconds


def _later(one: Listed | None, other: Listed | None) -> Listed | None:
    return max(filter(None, (one, other)), key=lambda listed: listed.at, default=None)

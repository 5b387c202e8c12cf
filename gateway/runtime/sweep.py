"""One timer for all deadlines. A timer for each call would cost a tenth of the call."""

import asyncio
from time import monotonic
from types import TracebackType
from typing import Protocol

INTERVAL = 0.05


class Alarm(Protocol):
    due: float

    def ring(self) -> None:
        """Runs on each sweep after `due`, until the alarm is cleared or moved."""


_alarms: set[Alarm] = set()
clear = _alarms.discard
_sweeping = False


def arm(alarm: Alarm) -> None:
    global _sweeping
    _alarms.add(alarm)
    if not _sweeping:
        _sweeping = True
        asyncio.get_running_loop().call_later(INTERVAL, _sweep)


def _sweep() -> None:
    global _sweeping
    _sweeping = bool(_alarms)
    if _sweeping:
        asyncio.get_running_loop().call_later(INTERVAL, _sweep)
    now = monotonic()
    for alarm in [alarm for alarm in _alarms if alarm.due <= now]:
        alarm.ring()


class Deadline:
    """`with Deadline(seconds):` is `asyncio.timeout` on the shared sweep."""

    __slots__ = ("_rung", "_task", "due")

    def __init__(self, seconds: float) -> None:
        self.due = monotonic() + seconds
        self._rung = False

    def __enter__(self) -> None:
        self._task = asyncio.current_task()
        arm(self)

    def __exit__(self, kind: type[BaseException] | None, _: BaseException | None, __: TracebackType | None) -> None:
        clear(self)
        if self._rung and self._task is not None and self._task.uncancel() == 0 and kind is asyncio.CancelledError:
            raise TimeoutError

    def ring(self) -> None:
        clear(self)
        self._rung = self._task is not None and self._task.cancel()

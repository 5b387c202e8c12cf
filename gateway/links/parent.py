"""In a worker: the parent owns every process and every legacy session, and the worker reaches them through it."""

from collections.abc import Awaitable, Callable
from typing import Any

from msgspec.structs import replace

from gateway.protocol.calls import NOBODY, Call, Handler, Outcome
from gateway.protocol.faults import Outage
from gateway.supervisor.keeper import Keeper, State

Parent = Callable[[str, Call], Awaitable[Outcome]]
"""Has the parent's link to an app serve a call."""

# Not MCP: what a worker asks of the parent's link itself.
WAKE = "wake"
WATCH = "watch"


class ParentsKeeper(Keeper[Any]):
    """Believes that the app is up until the parent says that its state has changed."""

    def __init__(self, app: str, parent: Parent) -> None:
        self._app = app
        self._parent = parent
        self._changes = 0
        self.state, self.detail, self.contact = State.IDLE, "", None

    @property
    def settled(self) -> bool:
        return True

    def launch(self) -> None:
        pass

    async def wake(self, call: Call | None = None) -> bool:
        """Raises the parent's `Outage`."""
        changes = self._changes
        try:
            await self._parent(
                self._app, replace(call or Call(WAKE, NOBODY), method=WAKE, params={}, notify=None, parking=None)
            )
        except Outage as outage:
            outage.delivered = False
            raise
        if changes == self._changes:
            self.contact = True
        return True

    async def stop(self) -> None:
        self._changes += 1
        self.contact = None


class ParentsProcess:
    """The peer of a stdio app."""

    def __init__(self, app: str, parent: Parent, *, interactive: bool) -> None:
        self.keeper = ParentsKeeper(app, parent)
        self._interactive = interactive
        self._request: Handler = lambda call: parent(app, call)

    @property
    def ready(self) -> Handler | None:
        return self._request if self.keeper.contact and not self._interactive else None

    async def reach(self, call: Call) -> Handler:
        await self.keeper.wake(call)
        return self._request

    def part(self) -> None:
        pass

    async def close(self) -> None:
        pass

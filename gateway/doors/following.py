"""The resources that a legacy session follows. Inside the door each is a `subscriptions/listen` of its own."""

import asyncio
from collections.abc import Callable
from time import monotonic

from msgspec.structs import replace

from gateway.protocol import names
from gateway.protocol.calls import Call, Fields, Handler, Notify
from gateway.protocol.jsonrpc import fields_of, members
from gateway.runtime import sweep
from gateway.runtime.chores import Chores, first_of


class Following:
    due = 0.0
    is_revoked: Callable[[], object] = bool

    def __init__(self, handler: Handler, updated: Notify) -> None:
        self._handler = handler
        self._updated = updated
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._chores = Chores()

    def ring(self) -> None:
        """No request is open for a subscription, so it looks for a revoked key by itself."""
        self.due = monotonic() + 1
        if self.is_revoked():
            self.stop_all()
        if not self._tasks:
            sweep.clear(self)

    async def start(self, call: Call, uri: str) -> bool:
        """Whether an app honours the subscription. `call` says who asks."""
        sweep.arm(self)
        if uri in self._tasks:
            return True
        honoured: asyncio.Future[bool] = asyncio.get_running_loop().create_future()

        def notify(method: str, params: Fields) -> None:
            if method == names.ACKNOWLEDGED:
                honoured.set_result("resourceSubscriptions" in members(params["notifications"]))
            else:
                self._updated(method, params)

        async def follow() -> None:
            wish = fields_of(notifications={"resourceSubscriptions": [uri]})
            try:
                await self._handler(replace(call, method=names.LISTEN, params=wish, notify=notify))
            finally:
                if self._tasks.get(uri) is task:
                    del self._tasks[uri]

        task = self._tasks[uri] = self._chores.start(follow())
        await first_of(task, honoured)
        if task.done() and not task.cancelled():
            task.result()
        if not (honoured.done() and honoured.result()):
            self.stop(uri)
        return uri in self._tasks

    def stop(self, uri: str) -> None:
        if task := self._tasks.pop(uri, None):
            task.cancel()

    def stop_all(self) -> None:
        self._tasks.clear()
        self._chores.cancel()

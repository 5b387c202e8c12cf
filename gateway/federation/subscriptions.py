"""`subscriptions/listen`: list changes from every app, and updates of resources and tasks from their owners."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from gateway.federation.changes import Changes
from gateway.federation.member import Member
from gateway.federation.owners import Owners
from gateway.federation.tasks import TaskIds
from gateway.protocol import names
from gateway.protocol.calls import Call, Fields, Notify, Outcome, Route, Scope
from gateway.protocol.faults import Code, Fault, Outage
from gateway.protocol.jsonrpc import fields_of, members, param, peek
from gateway.runtime.chores import Backoff, Chores
from gateway.runtime.sweep import Deadline

MAX_SUBSCRIPTIONS = 100  # resources and tasks, for each listener
_PLACING = 1.0  # how long an acknowledgement waits for the apps' own


class _Filter(Struct, rename="camel", omit_defaults=True):
    tools_list_changed: bool = False
    prompts_list_changed: bool = False
    resources_list_changed: bool = False
    resource_subscriptions: list[str] = []
    task_ids: list[str] = []


class Subscriptions:
    def __init__(
        self, fleet: Callable[[Scope], list[Member]], changes: Changes, owners: Owners, task_ids: TaskIds
    ) -> None:
        self._fleet = fleet
        self._changes = changes
        self._owners = owners
        self._task_ids = task_ids
        self._closing = asyncio.Event()
        self._placed: set[Member] = set()

    def close(self) -> None:
        self._closing.set()

    async def listen(self, call: Call) -> Outcome:
        wish, notify = param(call.params, "notifications", _Filter), call.notify
        if notify is None:
            raise Fault(Code.INVALID_REQUEST, "subscriptions/listen needs Accept: text/event-stream")
        if len(wish.resource_subscriptions) + len(wish.task_ids) > MAX_SUBSCRIPTIONS:
            raise Fault(Code.INVALID_PARAMS, f"one listener may follow at most {MAX_SUBSCRIPTIONS} resources and tasks")
        flags = members(call.params["notifications"])
        wanted = frozenset(name for name, flag in names.CHANGE_FLAGS.items() if peek(flags.get(flag), bool, False))
        following = Chores()
        try:
            if wanted:
                await self._watch(call)
            acknowledged = False

            def relay(method: str, params: Fields) -> None:
                if acknowledged:  # nothing may precede the acknowledgement
                    notify(method, params)

            if wish.resource_subscriptions or wish.task_ids:
                await self._follow_all(call, wish, relay, following)
            notify(names.ACKNOWLEDGED, fields_of(notifications=wish))
            acknowledged = True
            with self._changes.listening(call, notify, wanted):
                await self._closing.wait()
            return Outcome({})
        finally:
            following.cancel()

    async def _watch(self, call: Call) -> None:
        unplaced = [member for member in self._fleet(call.scope) if member not in self._placed]
        if unplaced:
            watches = [member.app.watch() for member in unplaced]
            with suppress(TimeoutError), Deadline(_PLACING):
                for placed in watches:
                    await placed.wait()
            self._placed.update(unplaced)

    def adopt(self, fleet: list[Member]) -> None:
        """Keeps the watches in step with a new fleet."""
        if self._placed or self._changes.has_listeners():
            for member in set(fleet) - self._placed:
                member.app.watch()
            self._placed = set(fleet)

    async def _follow_all(self, call: Call, wish: _Filter, relay: Notify, following: Chores) -> None:
        """Leaves in `wish` what is honoured."""
        uris, tasks = (list(dict.fromkeys(keys)) for keys in (wish.resource_subscriptions, wish.task_ids))
        tries = [self._follow_resource(call, uri, relay, following) for uri in uris]
        tries += [self._follow_task(call, task_id, relay, following) for task_id in tasks]
        honoured = await asyncio.gather(*tries)
        wish.resource_subscriptions = [uri for uri, kept in zip(uris, honoured, strict=False) if kept]
        wish.task_ids = [task for task, kept in zip(tasks, honoured[len(uris) :], strict=True) if kept]

    async def _follow_resource(self, call: Call, uri: str, relay: Notify, following: Chores) -> bool:
        try:
            route = await self._owners.of_uri(call, uri)
        except Fault:
            return False
        return await self._follow(call, route, "resourceSubscriptions", relay, following)

    async def _follow_task(self, call: Call, task_id: str, relay: Notify, following: Chores) -> bool:
        try:
            route = self._task_ids.route(call, task_id)
        except Fault:
            return False
        return await self._follow(call, route, "taskIds", self._task_ids.sealing(call, route, relay), following)

    async def _follow(self, call: Call, route: Route, key: str, relay: Notify, following: Chores) -> bool:
        """False if the app refuses. An app that is down is asked again until it answers."""
        verdict: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        backoff = Backoff(0.2, 5)

        def decide(honoured: bool) -> None:
            if not verdict.done():
                verdict.set_result(honoured)

        def hear(method: str, params: Fields) -> None:
            if not call.scope.allows(route):  # the rules were reloaded
                decide(False)
            elif method in (names.RESOURCE_UPDATED, names.TASK_UPDATED):
                relay(method, params)
            elif method == names.ACKNOWLEDGED:
                if verdict.done() and key == "resourceSubscriptions":  # it may have changed during the gap
                    relay(names.RESOURCE_UPDATED, fields_of(uri=route.name))
                decide(route.own_name in peek(members(params.get("notifications")).get(key), list[str], []))

        async def keep_following() -> None:
            asked = replace(call, params=fields_of(notifications={key: [route.own_name]}), notify=hear, route=route)
            while member := next((m for m in self._fleet(call.scope) if m.name == route.app), None):
                try:
                    await member.handler(asked)
                except Outage:
                    decide(True)
                except Fault:
                    break
                await backoff.pause()
            decide(False)

        task = following.start(keep_following())
        await asyncio.wait([verdict], timeout=_PLACING * 5)
        decide(True)
        if not verdict.result():
            task.cancel()
        return verdict.result()

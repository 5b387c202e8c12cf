"""The federation's `Handler`: each method, and where it goes."""

from collections.abc import Awaitable, Callable

from msgspec import Struct
from msgspec.structs import replace

from gateway.federation.changes import Changes
from gateway.federation.contested import Memory
from gateway.federation.lists import Lists
from gateway.federation.member import Member
from gateway.federation.owners import Owners, linked_uris
from gateway.federation.subscriptions import Subscriptions
from gateway.federation.tasks import TASK_TYPE, TaskIds
from gateway.federation.tickets import Ticket, Tickets
from gateway.protocol import names
from gateway.protocol.calls import INPUT_REQUIRED, NULL, Call, Handler, Outcome, Parking, Route, Scope
from gateway.protocol.faults import Code, Fault, Outage
from gateway.protocol.headers import check_mirrors
from gateway.protocol.jsonrpc import fields_of, members, param, raw
from gateway.protocol.names import PROMPTS, TOOLS
from gateway.protocol.seal import Seal
from gateway.runtime.bus import Bus

_CAPABILITIES = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
    "logging": {},
    "extensions": {names.TASKS_EXTENSION: {}, names.UI_EXTENSION: {}},
}


class _Reference(Struct):
    type: str
    name: str = ""
    uri: str = ""


class Fleet:
    def __init__(
        self,
        changes: Changes,
        seal: Seal,
        peers: Bus | None,
        memory: Memory,
        *,
        ticket_life: float,
        may_be_public: bool,
    ) -> None:
        self.members: dict[str, Member] = {}
        self._node = peers.node if peers else ""
        self.hand_over: Callable[[str, Call], Awaitable[Outcome]] | None = None  # to another node
        self._lists = Lists(self._within, peers, memory, may_be_public=may_be_public)
        self._owners = Owners(self._lists, peers)
        self._tickets = Tickets(seal, self._node, ticket_life)
        self._task_ids = TaskIds(seal, self._node)
        self.subscriptions = Subscriptions(self._within, changes, self._owners, self._task_ids)
        self.methods: dict[str, Handler] = {
            names.CALL_TOOL: self._call_tool,
            names.GET_PROMPT: self._get_prompt,
            names.READ_RESOURCE: self._read_resource,
            names.COMPLETE: self._complete,
            names.DISCOVER: self._discover,
            names.LISTEN: self.subscriptions.listen,
            **dict.fromkeys(names.LISTS, self._lists.answer),
            **dict.fromkeys(names.TASK_METHODS, self._about_task),
        }

    def compose(self, fleet: list[Member]) -> None:
        if any(self.members.get(new.name, new).app.prefix != new.app.prefix for new in fleet):
            self._lists.forget()  # rules are written on the new names
        for member in set(self.members.values()) - set(fleet):
            member.chores.retire()
        self.members = {member.name: member for member in fleet}
        self.subscriptions.adopt(fleet)

    def _within(self, scope: Scope) -> list[Member]:
        return [member for member in self.members.values() if scope.uses(member.name)]

    def handle(self, call: Call) -> Awaitable[Outcome]:
        handler = self.methods.get(call.method)
        if handler is None:
            raise Fault(Code.NO_METHOD, f"Method not found: {call.method[:100]}")
        return handler(call)

    def _call_tool(self, call: Call) -> Awaitable[Outcome]:
        route = self._owners.known(call, TOOLS, call.name)
        return self._call_new_tool(call) if route is None else self._forward(call, route, "name")

    async def _call_new_tool(self, call: Call) -> Outcome:
        return await self._forward(call, await self._owners.find(call, TOOLS, call.name), "name")

    async def _get_prompt(self, call: Call) -> Outcome:
        return await self._forward(call, await self._prompt(call, call.name), "name")

    async def _prompt(self, call: Call, name: str) -> Route:
        return self._owners.known(call, PROMPTS, name) or await self._owners.find(call, PROMPTS, name)

    async def _read_resource(self, call: Call) -> Outcome:
        return await self._forward(call, await self._owners.of_uri(call, call.name), "uri")

    async def _about_task(self, call: Call) -> Outcome:
        call.route = route = self._task_ids.route(call, call.name)
        if self.hand_over is not None and route.node not in ("", self._node) and "requestState" not in call.params:
            try:
                return await self.hand_over(route.node, call)
            except Outage as outage:  # an app that runs on its own still has the task when that node is gone
                if outage.delivered:
                    raise
        return await self._forward(call, route, "taskId")

    async def _complete(self, call: Call) -> Outcome:
        reference = param(call.params, "ref", _Reference)
        if reference.type == "ref/prompt":
            key, route = "name", await self._prompt(call, reference.name)
        elif reference.type == "ref/resource":
            key, route = "uri", await self._owners.of_uri(call, reference.uri)
        else:
            raise Fault(Code.INVALID_PARAMS, "params.ref.type must be ref/prompt or ref/resource")
        kept = {name: value for name, value in members(call.params["ref"]).items() if name == "title"}
        call.params = call.params | fields_of(ref={"type": reference.type, key: route.own_name, **kept})
        try:
            return await self._forward(call, route, "")
        except Fault as fault:
            if fault.kind is not Code.NO_METHOD:
                raise
            return Outcome(fields_of(completion={"values": []}))  # the door offers completions; this app has none

    async def _forward(self, call: Call, route: Route, naming: str) -> Outcome:
        """Sends the call to its owner. `naming` is the parameter that the app knows by another value."""
        call.route = route
        if route.mirrors and call.mirrored:
            check_mirrors(route.mirrors, call.params, call.headers)
        ticket: Ticket | None = None
        if "requestState" in call.params and call.params["requestState"] != NULL:
            ticket = self._tickets.read(call, call.params["requestState"])
            if self.hand_over is not None and ticket.node != self._node:
                try:
                    return await self.hand_over(ticket.node, call)
                except Outage as outage:
                    outage.delivered = True  # its first part did run
                    return _report(call, route.app, outage)
        asked, about_task = call, naming == "taskId" or "task" in call.params
        if about_task or "requestState" in call.params or (naming and route.own_name != call.name):
            asked = self._restated(call, route, naming, ticket, about_task)
        member = self.members.get(route.app)
        if member is None:
            raise Fault(Code.INVALID_PARAMS, f"{route.app} is no longer in the fleet")
        try:
            outcome = await member.handler(asked)
        except Outage as outage:
            outage.delivered |= ticket is not None and ticket.state != names.AWAITING_APPROVAL  # an earlier round ran
            return _report(call, route.app, outage)
        kind = outcome.fields.get("resultType")
        if about_task or kind == TASK_TYPE:
            outcome = Outcome(self._task_ids.sealed(call, route, outcome.fields))
        if kind == INPUT_REQUIRED:
            return self._tickets.issue(call, route.app, ticket, outcome)
        if uris := linked_uris(outcome.fields):
            await self._owners.note(call.caller, route.app, uris)
        return outcome

    def _restated(self, call: Call, route: Route, naming: str, ticket: Ticket | None, about_task: bool) -> Call:
        asked = replace(call, params={name: value for name, value in call.params.items() if name != "requestState"})
        if naming:
            asked.name, asked.params[naming] = route.own_name, raw(route.own_name)
        if about_task and call.notify is not None:
            asked.notify = self._task_ids.sealing(call, route, call.notify)
        if ticket is not None:
            self._tickets.redeem(call, ticket)
            asked.parking = call.parking = call.parking or Parking()  # in case this round is one too many
            if ticket.app != route.app:
                raise Fault(Code.INVALID_PARAMS, f"{call.name} has changed owner since its question was asked")
            if ticket.state is not None:
                asked.params["requestState"] = raw(ticket.state)
        return asked

    async def _discover(self, call: Call) -> Outcome:
        known = [(member.name, member.app.instructions_for(call).strip()) for member in self._within(call.scope)]
        instructions = "\n\n".join(f"## {name}\n{text}" for name, text in known if text)
        fields = fields_of(
            supportedVersions=[names.MODERN, *names.LEGACY],
            capabilities=_CAPABILITIES,
            ttlMs=0,
            cacheScope="private",
            _meta={names.SERVER_INFO_KEY: names.DOOR_INFO},
        )
        return Outcome(fields | fields_of(instructions=instructions) if instructions else fields)

    async def close(self) -> None:
        await self._lists.chores.close()
        for member in self.members.values():
            await member.chores.close()


def _report(call: Call, app: str, outage: Outage) -> Outcome:
    """A tool's outage is a result, so that the model reads it. Any other is an error."""
    if outage.caught().data:  # another node has reported it
        raise outage
    text, meta = outage.told(app, "call")
    if call.method != names.CALL_TOOL or "task" in call.params:
        outage.message, outage.data = text, meta
        raise outage
    return Outcome(fields_of(content=[{"type": "text", "text": text}], isError=True, _meta=meta), outage)

"""For untrusted callers: tokens in place of personal data on the way out of an app, and the data on the way in."""

import asyncio
from collections.abc import Awaitable, Callable

from msgspec import Raw
from msgspec.structs import replace

from gateway.pii import Engine, ForeignToken, relax, relax_input
from gateway.protocol import names
from gateway.protocol.calls import NOBODY, Call, Caller, Fields, Handler, Notify, Outcome, Route
from gateway.protocol.events import Category, Recorder, event
from gateway.protocol.faults import Code, Fault, Refusal
from gateway.protocol.jsonrpc import decode_fields, decode_text, encode, members, peek, raw
from gateway.runtime.recent import Recent

Rewrite = Callable[[bytes, str, str], tuple[bytes, int] | None]

_ON_A_THREAD = 64 << 10


class PiiGuard:
    def __init__(
        self, inner: Handler, engine: Engine, recorder: Recorder, app: str, scope: str, fields: list[str], relays: bool
    ) -> None:
        """`relays`: the app acts for the caller, so its results may hold tokens that the door gave it."""
        self._inner = inner
        self._engine = engine
        self._recorder = recorder
        self._app = app
        self._scope = scope
        self._fields = fields
        self._conceal: Rewrite = self._conceal_once if relays else engine.conceal
        self._relaxed: Recent[bytes, Raw] = Recent(8)
        self._last: tuple[Raw, Raw] | None = None

    def handle(self, call: Call) -> Awaitable[Outcome]:
        return self._inner(call) if call.caller.trusted or call.caller is NOBODY else self._guard(call)

    async def _guard(self, call: Call) -> Outcome:
        """The door's own opaque values, a ticket's state and a task's id, go through both ways like any other."""
        asked = call
        if call.route is not None:
            request = call.params | {"_meta": raw(call.meta)} if call.meta else call.params
            try:
                restored = await self._rewrite(self._engine.restore, request, call, "restore")
            except ForeignToken as error:
                raise Refusal(Code.INVALID_PARAMS, f"The call was not sent to {self._app}: {error}") from None
            if restored is not None:
                asked = self._with(call, call.route, restored)
        if call.notify is not None:
            asked = replace(asked, notify=self._concealing(call, call.notify))
        try:
            outcome = await self._inner(asked)
        except Fault as fault:
            self._conceal_fault(fault, call)
            raise
        if call.route is None:
            if call.method == names.TOOLS.method:
                return self._relax(outcome)
            if call.method != names.RESOURCES.method:
                return outcome
            outcome = self._permitted_resources(outcome, call)
        concealed = await self._rewrite(self._conceal, outcome.fields, call, "tokenize")
        return outcome if concealed is None else Outcome(concealed)

    async def _rewrite(self, rewrite: Rewrite, fields: Fields, call: Call, action: str) -> Fields | None:
        data = encode(fields)
        if len(data) > _ON_A_THREAD:
            changed = await asyncio.to_thread(rewrite, data, holder(call.caller), self._scope)
        else:
            changed = rewrite(data, holder(call.caller), self._scope)
        if changed is None:
            return None
        target = f"{self._app}/{call.route.name}" if call.route and call.route.is_tool else self._app
        self._recorder.note(event(call.caller.id, Category.PII, action, target, count=changed[1]))
        return decode_fields(changed[0])

    def _with(self, call: Call, route: Route, restored: Fields) -> Call:
        # The policy has judged the URI with its tokens. It must judge what they stand for in the same way.
        if not route.is_tool and (name := self._engine.restore(encode(route.name), holder(call.caller), self._scope)):
            real = Route(self._app, decode_text(name[0]), decode_text(name[0]))
            if not call.scope.allows(real):
                raise Refusal(Code.NO_RESOURCE, f"Unknown resource: {route.name[:200]}", {"uri": route.name})
            if call.scope.confirms(real) and not call.scope.confirms(route):
                raise Refusal(Code.REFUSED, f"{route.name[:200]} needs approval, which cannot be asked through a token")
        asked = replace(call, meta=members(restored.pop("_meta", None)), params=restored)
        if naming := names.NAMED_BY.get(call.method):
            asked.name = decode_text(restored[naming])
        return asked

    def _permitted_resources(self, outcome: Outcome, call: Call) -> Outcome:
        """Once their URIs hold tokens, the policy could not tell the denied ones."""
        listed = None if call.scope.whole else peek(outcome.fields.get("resources"), list[Raw], None)
        if listed is None:
            return outcome
        uris = (peek(members(resource).get("uri"), str, "") for resource in listed)
        kept = [item for item, uri in zip(listed, uris, strict=True) if call.scope.shows(Route(self._app, uri, uri))]
        return Outcome(outcome.fields | {"resources": raw(kept)})

    def _conceal_once(self, data: bytes, caller: str, scope: str) -> tuple[bytes, int] | None:
        restored = self._engine.restore(data, caller, scope, lenient=True)
        return self._engine.conceal(restored[0] if restored else data, caller, scope)

    def _concealed(self, fields: Fields, call: Call) -> Fields:
        changed = self._conceal(encode(fields), holder(call.caller), self._scope)
        return fields if changed is None else decode_fields(changed[0])

    def _concealing(self, call: Call, notify: Notify) -> Notify:
        return lambda method, params: notify(method, self._concealed(params, call))

    def _conceal_fault(self, fault: Fault, call: Call) -> None:
        error = self._concealed({"message": raw(fault.message), "data": raw(fault.data or None)}, call)
        fault.message, fault.data = decode_text(error["message"]), fault.data and error["data"]

    def _relax(self, outcome: Outcome) -> Outcome:
        sent = outcome.fields.get("tools")
        if sent is None:
            return outcome
        if self._last is None or self._last[0] != sent:
            tools = peek(sent, list[Raw], None)
            if tools is None:
                return outcome
            key = bytes(sent)
            self._last = Raw(key), self._relaxed.use(key) or self._relaxed.put(key, raw([*map(self._tool, tools)]))
        return Outcome(outcome.fields | {"tools": self._last[1]})

    def _tool(self, tool: Raw) -> Raw:
        """A token must pass the checks that clients make with the tool's schemas."""
        fields = members(tool)
        loosened = {
            "outputSchema": "outputSchema" in fields and relax(fields["outputSchema"]),
            "inputSchema": "inputSchema" in fields and relax_input(fields["inputSchema"], self._fields),
        }
        changes = {name: Raw(schema) for name, schema in loosened.items() if schema}
        return raw(fields | changes) if changes else tool


def holder(caller: Caller) -> str:
    """Whose tokens they are."""
    return f"{caller.id}\n{caller.org}"

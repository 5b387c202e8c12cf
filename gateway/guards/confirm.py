"""`confirm`: a person must say yes before the call runs.

The question's state travels inside the federation's ticket, which binds it to the caller and the very arguments, once.
"""

import json
from collections.abc import Awaitable

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from gateway.protocol import names
from gateway.protocol.calls import INPUT_REQUIRED, Call, Handler, Outcome, Route
from gateway.protocol.faults import Code, Refusal
from gateway.protocol.jsonrpc import fields_of, members, peek, raw

_QUESTION = "fleetdoor-confirm"
_APPROVED = "fleetdoor-confirm-approved:"  # and then the app's own state, as JSON
_CONFIRMABLE = (names.CALL_TOOL, names.GET_PROMPT, names.READ_RESOURCE)
_MOST_SHOWN = 4000


def confirmed(inner: Handler) -> Handler:
    def handle(call: Call) -> Awaitable[Outcome]:
        route = call.route
        if route is not None and call.scope.confirms(route) and call.method in _CONFIRMABLE:
            return _with_approval(inner, call, route)
        return inner(call)

    return handle


async def _with_approval(inner: Handler, call: Call, route: Route) -> Outcome:
    params = dict(call.params)
    state = peek(params.pop("requestState", None), str, "")
    if state.startswith(_APPROVED):
        if (own := state.removeprefix(_APPROVED)) != "null":
            params["requestState"] = Raw(own)
    elif state == names.AWAITING_APPROVAL and (
        answer := members(members(params.pop("inputResponses", None)).get(_QUESTION))
    ):
        if peek(answer.get("action"), str, "") != "accept":
            raise Refusal(Code.REFUSED, f"{route.name} was not approved, and did not run")
    else:
        return _question(call, route)
    approved = replace(call, params=params)
    outcome = await inner(approved)
    if not outcome.needs_input:
        return outcome
    own = bytes(outcome.fields.get("requestState", b"null")).decode()
    return Outcome(outcome.fields | fields_of(requestState=_APPROVED + own))


def _question(call: Call, route: Route) -> Outcome:
    if call.credential.depth:
        raise Refusal(Code.REFUSED, f"{route.name} needs a person's approval, which an app cannot give for them")
    elicitation = members(call.capabilities).get("elicitation")
    if elicitation is None or (members(elicitation) and "form" not in members(elicitation)):
        message = f"{route.name} needs a person's approval, and this client cannot ask for it. It did not run."
        raise Refusal(Code.MISSING_CAPABILITY, message, {"requiredCapabilities": {"elicitation": {}}})
    arguments = msgspec.json.format(bytes(call.params.get("arguments", b"{}")), indent=0).decode()
    shown = "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in arguments[:_MOST_SHOWN])
    if len(arguments) > _MOST_SHOWN:
        shown += f" ... and {len(arguments) - _MOST_SHOWN} more characters, which are not shown"
    message = f"Allow {route.app}/{route.name}?\nArguments: {shown}"
    form = {"mode": "form", "message": message, "requestedSchema": {"type": "object", "properties": {}}}
    requests = {_QUESTION: {"method": "elicitation/create", "params": form}}
    return Outcome(
        {"resultType": INPUT_REQUIRED, "inputRequests": raw(requests), "requestState": raw(names.AWAITING_APPROVAL)}
    )

"""No call is answered before its record is committed."""

import asyncio
import re
from time import monotonic

from gateway.protocol import names
from gateway.protocol.calls import Call, Handler, Outcome
from gateway.protocol.events import Category, Event, event
from gateway.protocol.faults import Code, Fault, Refusal
from gateway.protocol.verdicts import of_fault, of_outcome
from gateway.store.journal import Journal

_UNRECORDED = frozenset({*names.LISTS, names.DISCOVER, names.LISTEN, names.ROUTE})
_KNOWN = frozenset({*names.NAMED_BY, names.COMPLETE, *_UNRECORDED})
_CATEGORIES = {"denied": Category.TRUST_ENFORCEMENT, "unknown": Category.ROUTING}
_BEYOND_THE_PATH = re.compile(r"(?<=://)[^/?#]*@|[?#].*", re.DOTALL)  # a URI's credentials and query are arguments


def audited(inner: Handler, journal: Journal) -> Handler:
    async def handle(call: Call) -> Outcome:
        recorded, began = call.method not in _UNRECORDED, monotonic()
        if recorded and journal.broken:
            journal.tally(call.caller.id, "request", "", "out_of_service")
            what = (
                "this round of the call was refused"
                if "requestState" in call.params
                else "the call was refused and did not run"
            )
            raise Fault(Code.OUT_OF_SERVICE, f"the audit log cannot be written, so {what}")
        try:
            outcome = await inner(call)
        except Fault as fault:
            if fault.kind is Code.RATE_LIMITED:
                journal.tally(call.caller.id, "request", "", of_fault(fault))
            elif recorded or isinstance(fault, Refusal):
                app = fault.app if isinstance(fault, Refusal) else ""
                await journal.write(_event(call, of_fault(fault), began, app))
            raise
        except BaseException as error:
            if recorded:
                journal.note(_event(call, "cancelled" if isinstance(error, asyncio.CancelledError) else "error", began))
            raise
        if recorded:
            await journal.write(_event(call, of_outcome(outcome), began))
        return outcome

    return handle


def _event(call: Call, verdict: str, began: float, app: str = "") -> Event:
    method, route = call.method, call.route
    if route is not None:
        app, name = route.app, route.name
    else:
        name = "" if method in names.TASK_METHODS else call.name
    if method == names.CALL_TOOL:
        category = _CATEGORIES.get(verdict, Category.TOOL_INVOCATION)
    else:
        category = _CATEGORIES.get(verdict, Category.DATA_ACCESS)
        name = _BEYOND_THE_PATH.sub("", name)
        if method not in _KNOWN and route is None:
            method, name = "request", method
    return event(call.caller.id, category, method, f"{app}/{name}" if app else name, verdict, monotonic() - began)

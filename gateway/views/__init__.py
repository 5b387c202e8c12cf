"""How a view presents its tools. It stands before the guards, so that they see the real tool's name.

A `grouped` or `search` view lists a few tools of the door's own. A call of one is either unwrapped into the call that
it carries, or answered from a fresh list. What is derived from a list (a `Catalog`, an index) is kept for as long as
the apps send the same bytes, and is only ever reached through a fresh list.
"""

from collections.abc import Awaitable, Callable, Collection, Mapping

from gateway.config.schema import View
from gateway.protocol.calls import Call, Handler, Outcome
from gateway.protocol.names import CALL_TOOL, TOOLS
from gateway.views.grouped import Grouped
from gateway.views.search import Search


def presented(inner: Handler, views: Callable[[], Mapping[str, View]], apps: Callable[[], Collection[str]]) -> Handler:
    modes: dict[str, Grouped | Search] = {"grouped": Grouped(inner, apps), "search": Search(inner)}

    def handle(call: Call) -> Awaitable[Outcome]:
        if call.view and (view := views().get(call.view)) and (mode := modes.get(view.mode)):
            if call.method == CALL_TOOL:
                return mode.call(call, view)
            if call.method == TOOLS.method and not call.patient:  # the gate judges the real tools
                return mode.list(call, view)
        return inner(call)

    return handle

"""The one watch on an app: it reports the app's own list changes, and its going and coming back."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import NoReturn

from gateway.links.hop import Hop
from gateway.protocol import names
from gateway.protocol.calls import NOBODY, Call, Fields, Handler, Notify
from gateway.protocol.faults import Fault, Outage
from gateway.protocol.jsonrpc import fields_of
from gateway.runtime.chores import Backoff

_LONGEST_PAUSE = 5


async def watch(hop: Hop, ask: Handler, is_running: Callable[[], bool], placed: asyncio.Event) -> NoReturn:
    """It never wakes an app. `placed` is set once the watch is in place, or cannot be."""
    backoff, was_up = Backoff(0.1, _LONGEST_PAUSE), None

    def acknowledged(method: str, params: Fields) -> None:
        if method == names.ACKNOWLEDGED:
            if placed.is_set() and not hop.rested:  # changes may have been missed meanwhile
                hop.announce()
            hop.rested = False
            placed.set()

    while True:
        began, watchable, is_up = monotonic(), is_running(), False
        if watchable:
            with suppress(Fault):
                await ask(Call(names.DISCOVER, NOBODY))
                is_up = True
            if was_up not in (None, is_up) and not hop.rested:
                hop.announce()
            was_up = is_up
        if is_up:
            watchable = await _listen(hop, ask, acknowledged)
        placed.set()
        if not watchable:
            hop.greeted.clear()
            await hop.greeted.wait()  # until the app is met anew
            backoff.reset()
        elif monotonic() - began > _LONGEST_PAUSE:
            backoff.reset()
        await backoff.pause()


async def _listen(hop: Hop, ask: Handler, notify: Notify) -> bool:
    """Returns when the app's stream of changes ends. False if it has none."""
    kinds = {kind.capability for kind in names.LISTS.values() if hop.offers(kind.capability, "listChanged")}
    if not kinds:
        return False
    wanted = fields_of(notifications={f"{kind}ListChanged": True for kind in sorted(kinds)})
    try:
        await ask(Call(names.LISTEN, NOBODY, wanted, notify=notify))
    except Fault as fault:
        return isinstance(fault, Outage) and not 200 <= fault.app_status < 500
    return True

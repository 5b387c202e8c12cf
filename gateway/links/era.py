"""Finding out which era an app speaks."""

import asyncio

from gateway.links.hop import Hop
from gateway.links.legacy import Legacy
from gateway.links.modern import Modern
from gateway.links.session import background
from gateway.protocol import names
from gateway.protocol.calls import NOBODY, Call
from gateway.protocol.faults import AppError, Fault
from gateway.protocol.jsonrpc import peek
from gateway.runtime.chores import Chores, first_of

_PATIENCE = 2.0
_SAYS_NOTHING = (401, 403, 408, 429)


async def is_modern(modern: Modern, hop: Hop, call: Call) -> bool:
    """Raises what says nothing about the era."""
    try:
        greeting = (await modern.request(background(call))).fields
    except Fault as fault:
        status = fault.app_status
        if status in _SAYS_NOTHING or status >= 500 or not (isinstance(fault, AppError) or status >= 400):
            raise
        return False
    if names.MODERN not in peek(greeting.get("supportedVersions"), list[str], []):
        return False
    hop.learn(greeting, call)
    return True


async def meet_on_stdio(modern: Modern, legacy: Legacy, hop: Hop) -> Modern | Legacy:
    """Silence may be an old SDK, or `npx` still downloading. So after a short wait `initialize` goes out as well."""
    call, chores = Call(names.DISCOVER, NOBODY), Chores()
    try:
        probe = chores.start(is_modern(modern, hop, call))
        await asyncio.wait([probe], timeout=_PATIENCE)
        if probe.done() and probe.result():
            return modern
        handshake = chores.start(legacy.session.open(call))
        await first_of(probe, handshake)
        if probe.done() and probe.result():
            await asyncio.wait([handshake], timeout=_PATIENCE)
        else:
            await asyncio.wait([handshake])
        # An app that speaks both and accepted `initialize` has settled on it.
        if handshake.done() and handshake.exception() is None and legacy.session.stream is not None:
            return legacy
        if (probe.done() or handshake.exception() is not None) and await probe:
            return modern
        await handshake
        return legacy
    finally:
        await chores.close()

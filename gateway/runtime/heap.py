"""glibc keeps the pages that large replies once took, unless it is asked for them."""

import asyncio
import ctypes

_EVERY = 15
_M_ARENA_MAX = -8
_libc = ctypes.CDLL(None)


def keep_small(loop: asyncio.AbstractEventLoop) -> None:
    """Call it before a thread starts: each would get an arena of its own, whose free top no trim gives back."""

    def trim() -> None:
        _libc.malloc_trim(0)
        loop.call_later(_EVERY, trim)

    if hasattr(_libc, "malloc_trim"):  # other C libraries have none
        _libc.mallopt(_M_ARENA_MAX, 1)
        trim()

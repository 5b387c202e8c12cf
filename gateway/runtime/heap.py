"""glibc keeps the pages that large replies once took, wherever something small lies above them."""

import asyncio
import ctypes

_EVERY = 15
_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # other C libraries have none


def keep_trimming(loop: asyncio.AbstractEventLoop) -> None:
    if _trim is not None:
        _trim(0)
        loop.call_later(_EVERY, keep_trimming, loop)

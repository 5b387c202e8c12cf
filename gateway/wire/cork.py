"""Writes that wait for the end of the event loop's turn.

The parts of a message then leave in one system call, and a peer that gets many messages is woken once.
"""

import asyncio
from collections.abc import Sequence
from typing import Any

_LARGE = 16384  # so much goes at once, so that flow control sees it

_corked: list["Cork"] = []


def _flush_all() -> None:
    corked = _corked.copy()
    _corked.clear()
    for cork in corked:
        cork.flush()


class Cork:
    """Stands in for a transport."""

    def __init__(self, transport: Any) -> None:
        self._transport = transport
        self._call_soon = asyncio.get_running_loop().call_soon
        self._parts: list[bytes | memoryview] = []
        self._size = 0
        self.is_closing = transport.is_closing
        self.get_write_buffer_size = transport.get_write_buffer_size
        self.abort = transport.abort

    def write(self, data: bytes) -> None:
        self.writelines((data,))

    def writelines(self, parts: Sequence[bytes | memoryview]) -> None:
        if not self._parts:
            if not _corked:
                self._call_soon(_flush_all)
            _corked.append(self)
        self._parts += parts
        for part in parts:
            self._size += len(part)
        if self._size > _LARGE:
            self.flush()

    def flush(self) -> None:
        parts, self._parts, self._size = self._parts, [], 0
        if parts and not self.is_closing():
            self._transport.writelines(parts)

    def close(self) -> None:
        self.flush()
        self._transport.close()

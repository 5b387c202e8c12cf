"""Newline-delimited messages, with a bound on each."""

from collections.abc import Callable

_EDGE = 256


class Lines:
    """Calls `line` for each line. For one over the limit it calls `too_long`, with the line's two ends."""

    def __init__(self, limit: int, line: Callable[[bytes], None], too_long: Callable[[bytes, bytes], None]) -> None:
        self._limit = limit
        self._line = line
        self._too_long = too_long
        self._parts: list[bytes] = []
        self._size = 0

    def feed(self, data: bytes) -> None:
        *ended, rest = data.split(b"\n")
        for last in ended:
            if self._size or len(last) > self._limit:
                self._keep(last)
                self.flush()
            else:
                self._line(last)
        if rest:
            self._keep(rest)

    def flush(self) -> None:
        """Ends the line that is under way."""
        whole, size = b"".join(self._parts), self._size
        self._parts, self._size = [], 0
        if size > self._limit:
            self._too_long(whole[:_EDGE], whole[-_EDGE:])
        elif size:
            self._line(whole)

    def _keep(self, part: bytes) -> None:
        self._size += len(part)
        self._parts.append(part)
        if self._size > self._limit:
            whole = b"".join(self._parts)
            self._parts = [whole[:_EDGE], whole[_EDGE:][-_EDGE:]]

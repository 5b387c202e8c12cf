"""What an app prints, on its way to the log."""

from collections import deque
from collections.abc import Callable
from time import monotonic

from gateway.runtime.log import log
from gateway.wire.lines import Lines

MAX_LINE = 8192
LINES_A_SECOND = 1000


class Output:
    """Always drains, so that the app never blocks. Past the rate it counts lines instead of logging them."""

    def __init__(self, app: str, redact: Callable[[str], str]) -> None:
        self._app = app
        self._redact = redact
        self._second = 0
        self._count = 0
        self.recent: deque[str] = deque(maxlen=100)

    def stream(self) -> Lines:
        return Lines(MAX_LINE * 2, self.line, self.long_line)

    def long_line(self, start: bytes, end: bytes) -> None:
        self.line(start.rpartition(b" ")[0] + b"...")  # half a secret would not be recognised

    def line(self, data: bytes) -> None:
        if (second := int(monotonic())) != self._second:
            if self._count > LINES_A_SECOND:
                log.warning("app output skipped", app=self._app, lines=self._count - LINES_A_SECOND)
            self._second, self._count = second, 0
        self._count += 1
        if self._count <= LINES_A_SECOND and data.strip():
            text = self._redact(data[: MAX_LINE * 2].decode(errors="replace").rstrip())[:MAX_LINE]
            self.recent.append(text)
            log.info("app output", app=self._app, line=text)

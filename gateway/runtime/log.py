"""The log: events on stderr, readable on a terminal and JSON elsewhere."""

import logging
import sys
from contextlib import suppress
from typing import TextIO, cast

import structlog

log: structlog.typing.FilteringBoundLogger = structlog.get_logger()

# A stream that we end on purpose, for a reader that fell behind, is no error.
_EXPECTED = "ASGI callable returned without completing response."


class _Relay(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.msg != _EXPECTED:
            log.log(record.levelno, record.getMessage().strip(), source=record.name, exc_info=record.exc_info)


class _Stderr:
    """A log that cannot be written, on a full disk or a closed pipe, must not stop the door."""

    def write(self, text: str) -> None:
        write_out(2, text)

    def flush(self) -> None:
        pass


def write_out(descriptor: int, text: str) -> None:
    with suppress(OSError), open(descriptor, "w", encoding="utf-8", errors="backslashreplace", closefd=False) as stream:
        stream.write(text)


def configure() -> None:
    render: list[structlog.typing.Processor]
    if sys.stderr.isatty():
        # repr() keeps an app's escape sequences from reaching the terminal.
        console = structlog.dev.ConsoleRenderer(
            repr_native_str=True, sort_keys=False, exception_formatter=structlog.dev.plain_traceback
        )
        render = [structlog.processors.TimeStamper("%H:%M:%S", utc=False), console]
    else:
        stamp = structlog.processors.TimeStamper("iso")
        render = [stamp, structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    structlog.configure(
        processors=[structlog.processors.add_log_level, *render],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=structlog.WriteLoggerFactory(cast(TextIO, _Stderr())),
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(level=logging.WARNING, handlers=[_Relay()], force=True)

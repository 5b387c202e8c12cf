"""Reading the config again, when one of its files changes or on SIGHUP."""

import asyncio
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gateway.config.schema import Config, ConfigError
from gateway.runtime.log import log

# Looking at a few files costs nothing, and works where change events do not: on network and container mounts.
_LOOK_EVERY = 0.25


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


async def watch(
    config: Config, load: Callable[[], Config], apply: Callable[[Config], None], stop: Callable[[], None]
) -> None:
    asked, terminals = asyncio.Event(), [*filter(os.isatty, (1, 2))]

    def hang_up() -> None:
        """The signal also means that the door's terminal has closed."""
        (asked.set if all(map(os.isatty, terminals)) else stop)()

    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, hang_up)
    files = config.files
    seen = [*map(_stamp, files)]
    loaded = [] if config.path.is_file() else seen  # a file may have changed since it was first read
    while True:
        with suppress(TimeoutError):
            await asyncio.wait_for(asked.wait(), _LOOK_EVERY)
        before, seen = seen, [*map(_stamp, files)]
        if not asked.is_set() and (seen == loaded or seen != before):  # a file may be half written until it rests
            continue
        asked.clear()
        loaded = seen
        try:
            fresh = await asyncio.to_thread(load)
            if config.apps and not fresh.apps and not (seen[0] and seen[0][1]):
                raise ConfigError(f"{config.path}: the file is gone or empty")
            apply(fresh)
        except ConfigError as error:
            log.error("config not reloaded; the old one keeps serving", error=str(error))
            continue
        config = fresh
        if fresh.files != files:
            files = fresh.files
            loaded = seen = [*map(_stamp, files)]

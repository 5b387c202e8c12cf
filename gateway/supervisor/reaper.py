"""Ends what the door started, once the door is gone, however it went.

It runs as a script of its own and holds a pipe from the door. `+N` and `-N` add and remove a process group.
The end of the pipe is the end of the door. Its arguments are the door's mark and its socket directory.
"""

import os
import shutil
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

MARK = "FLEETDOOR_MARK"
GRACE = 1.0


def marked(mark: str) -> set[int]:
    """Processes that carry the mark in their environment: it finds those that left their group. Linux only."""
    found, entry = set(), f"{MARK}={mark}".encode()
    with suppress(OSError):
        for environ in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                if entry in environ.read_bytes():
                    found.add(int(environ.parent.name))
    return found


def send(targets: set[int], number: int) -> set[int]:
    """Signals processes, and groups as negative numbers. Returns those that exist."""
    reached = set()
    for target in targets:
        with suppress(OSError):
            os.kill(target, number)
            reached.add(target)
    return reached


def end(groups: set[int], mark: str) -> None:
    left = send({-group for group in groups} | marked(mark), signal.SIGTERM)
    deadline = time.monotonic() + GRACE
    while left and time.monotonic() < deadline:
        time.sleep(0.02)
        left = send(left, 0)
    send(left | marked(mark), signal.SIGKILL)


def main(mark: str, directory: str) -> None:
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # a signal to all of the door's processes must not take us first
    groups: set[int] = set()
    for order in sys.stdin:
        (groups.add if order[0] == "+" else groups.discard)(int(order[1:]))
    end(groups, mark)
    shutil.rmtree(directory, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

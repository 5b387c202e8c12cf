"""What the tests of a starved door share."""

import resource
import time
from contextlib import contextmanager

import psutil
import pytest

needs_prlimit = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux, to limit a running process")


@contextmanager
def limited(door, kind, limit):
    before = resource.prlimit(door.process.pid, kind)
    resource.prlimit(door.process.pid, kind, (limit, before[1]))
    try:
        yield
    finally:
        resource.prlimit(door.process.pid, kind, before)


def assert_calm(door):
    """Left alone for a while, it neither spins nor floods its log."""
    process, logged = psutil.Process(door.process.pid), len(door.output.splitlines())
    process.cpu_percent()
    time.sleep(1.5)  # the window of the measurement; CPU time does not grow when the machine is busy
    assert process.cpu_percent() < 25
    assert len(door.output.splitlines()) - logged < 20
    assert "Traceback" not in door.output

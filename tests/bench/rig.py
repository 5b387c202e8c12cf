"""Where one group runs: a scratch directory, two cores, and the processes started on them."""

import contextlib
import ctypes
import itertools
import os
import shutil
import socket
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from tests.bench import BenchError

ROOT = Path(__file__).parents[2]
_PACKAGES = {"nginx": "nginx", "wrk": "wrk", "taskset": "util-linux"}


def program(name):
    if path := shutil.which(name) or shutil.which(name, path="/usr/sbin"):
        return path
    raise BenchError(
        f"{name} is not on PATH: install the package {_PACKAGES[name]}. "
        "On Debian, `apt-get install nginx wrk` gives all that the benchmark needs."
    )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def pick_cores():
    """The front's core and the load's core."""
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        raise BenchError("the benchmark needs two cores: one for the front, one for the load and the apps")
    return cores[0], cores[1]


@contextlib.contextmanager
def on_core(core):
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def pinned(core, command):
    return [program("taskset"), "-c", str(core), *map(str, command)]


def cpu_seconds(pid):
    """User and system time, to the nanosecond, of all its threads, ended ones too. Children are left out."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise BenchError(f"process {pid} is gone")
    return time.clock_gettime(clock.value)


class Process:
    """A pinned child whose output goes to a log, shown if it fails."""

    def __init__(self, name, command, core, log):
        self.name, self.log = name, log
        with log.open("wb") as output:
            self.popen = subprocess.Popen(
                pinned(core, command), cwd=ROOT, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )

    def wait_until(self, ready, interval=0.02, timeout=60):
        """Polls `ready` until it gives something true, and returns that."""
        deadline = time.monotonic() + timeout
        while True:
            with contextlib.suppress(ConnectionError):
                if value := ready():
                    return value
            if self.popen.poll() is not None:
                raise self.failure(f"exited with {self.popen.returncode}")
            if time.monotonic() > deadline:
                raise self.failure(f"was still not ready after {timeout} s")
            time.sleep(interval)

    def failure(self, what):
        return BenchError(f"{self.name} {what}\n{self.log.read_text(errors='replace')[-2000:]}")

    def cpu_seconds(self):
        return cpu_seconds(self.popen.pid)

    def wait_until_idle(self):
        def idle():
            before = self.cpu_seconds()
            time.sleep(0.03)
            return self.cpu_seconds() - before < 0.001

        self.wait_until(idle, interval=0)

    def resident_megabytes(self):
        """Its own resident set and those of its descendants."""
        root = psutil.Process(self.popen.pid)
        return sum(each.memory_info().rss for each in [root, *root.children(recursive=True)]) / 1e6

    def peak_megabytes(self):
        """The most that it has had resident."""
        status = Path(f"/proc/{self.popen.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6

    def stop(self):
        self.popen.terminate()
        try:
            self.popen.wait(5)
        except subprocess.TimeoutExpired:
            self.popen.kill()
            self.popen.wait()


class Rig(contextlib.ExitStack):
    """Leaving it stops everything that was started in it."""

    def __init__(self, quick=False, fastmcp=True):
        super().__init__()
        self.quick, self.fastmcp = quick, fastmcp
        self.rounds = 3 if quick else 9
        self.front_core, self.load_core = pick_cores()
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="fleetdoor-bench-")))
        self.enter_context(on_core(self.load_core))
        self._serial = itertools.count()

    def path(self, name):
        """A path that nothing else in this rig has."""
        return self.directory / f"{next(self._serial)}-{name}"

    def start(self, name, command, core):
        process = Process(name, command, core, self.path(f"{name}.log"))
        self.callback(process.stop)
        return process

    def interleave(self, **contenders):
        """Runs each contender once unrecorded, then once in every round, so that noise falls on all alike.

        A contender returns a dict of measures. The result is `{contender: {measure: Samples}}`.
        """
        for run in contenders.values():
            run()
        results = {name: {} for name in contenders}
        for _ in range(self.rounds):
            for name, run in contenders.items():
                for measure, value in run().items():
                    results[name].setdefault(measure, Samples()).append(value)
        return results


class Samples(list):
    """One value for each round."""

    @property
    def median(self):
        return statistics.median(self)

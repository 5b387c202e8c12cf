"""What the door and its workers hold, measured from outside."""

import json
import os
import signal
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from tests.door import ROOT, eventually
from tests.soak.fleet import SESSION_LIFE

# For each process of the door. The allocator keeps pages that it has used, bounded caches fill, and each
# app's link holds the config that it was made from.
SLACK = {"tasks": 0, "descriptors": 0, "processes": 0, "memory blocks": 15_000, "resident MiB": 40}
_EXACT = [measure for measure, slack in SLACK.items() if not slack]
_PATIENCE = 45  # the door's longest pause before it tries an app again is 30 s


def census_environment(directory):
    (directory / "census").mkdir()
    path = os.pathsep.join((str(Path(__file__).with_name("census")), str(ROOT)))
    return {"PYTHONPATH": path, "SOAK_CENSUS": str(directory / "census")}


class Footprint:
    def __init__(self, door):
        parent = psutil.Process(door.process.pid)
        self.family = parent.children(recursive=True)
        self._own = [parent, *filter(_is_worker, self.family)]
        self.tasks, self.objects, self.descriptors = Counter(), Counter(), Counter()
        self.totals = Counter({"processes": len(self.family) + 1})
        for process in self._own:
            self.totals.update({"descriptors": process.num_fds(), "resident MiB": process.memory_info().rss >> 20})
            self.descriptors.update(_descriptors(process))
            report = door.directory / "census" / str(process.pid)
            process.send_signal(signal.SIGUSR1)
            eventually(report.exists)
            census = json.loads(report.read_text())
            report.unlink()
            self.tasks.update(census["tasks"])
            self.objects.update(census["objects"])
            self.totals.update({"tasks": sum(census["tasks"].values()), "memory blocks": census["blocks"]})

    def beyond(self, first):
        """Each measure that has not come back, with a hint of where to look."""
        hints = {
            "descriptors": dict(self.descriptors - first.descriptors),
            "tasks": dict(self.tasks - first.tasks),
            "memory blocks": (self.objects - first.objects).most_common(12),
        }
        return {
            measure: f"{first.totals[measure]} became {self.totals[measure]} {hints.get(measure, '')}"
            for measure, slack in SLACK.items()
            if self.totals[measure] > first.totals[measure] + slack * len(self._own)
        }


def _descriptors(process):
    """What they are, as far as can be told."""
    sockets = {
        str(each.fd): f"{each.family.name} {each.status} to {each.raddr}" for each in process.net_connections("all")
    }
    for link in Path(f"/proc/{process.pid}/fd").iterdir():
        with suppress(OSError):
            yield sockets.get(link.name) or str(link.readlink()).partition(":[")[0]


def _is_worker(process):
    with suppress(psutil.Error):
        return "gateway.cli.worker" in process.cmdline()
    return False


def at_rest(door):
    """Once idle connections and sessions have had time to end, and nothing has changed meanwhile."""
    latest, since = Footprint(door), time.monotonic()
    deadline = since + _PATIENCE
    while time.monotonic() < min(since + 2 * SESSION_LIFE, deadline):
        time.sleep(0.5)
        previous, latest = latest, Footprint(door)
        if any(previous.totals[measure] != latest.totals[measure] for measure in _EXACT):
            since = time.monotonic()
    return latest


def back_to(first, door):
    """The first footprint that is no larger than `first`, or the last one before patience ends."""
    deadline = time.monotonic() + _PATIENCE
    while (latest := Footprint(door)).beyond(first) and time.monotonic() < deadline:
        time.sleep(0.5)
    return latest

"""Starts the bench apps, says how to reach them, and reads what they served."""

import json
import sys
from dataclasses import dataclass

from tests.bench import counts
from tests.bench.rig import ROOT, pinned

_SERVE = [sys.executable, "-m", "tests.bench.apps"]


@dataclass
class App:
    name: str
    counters: memoryview
    entry: dict  # its table in the door's config
    port: int | None = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/mcp"

    def over_tcp(self):
        return App(self.name, self.counters, {"url": self.url}, self.port)


def served(apps, what):
    return [app.counters[what] for app in apps]


def _counters(rig, slots):
    path = rig.path("counts")
    counts.create(path, slots)
    return path, counts.attach(path)


def http_apps(rig, count, *, name="app", legacy=False, hung=False):
    """Apps in one process on the load's core. Each has a Unix socket, which the door uses, and a TCP port."""
    path, counters = _counters(rig, count)
    specs = [
        {"name": f"{name}{slot:03}", "slot": slot, "legacy": legacy, "hung": hung, "socket": str(rig.path("s"))}
        for slot in range(count)
    ]
    process = rig.start("apps", [*_SERVE, "http", path, json.dumps(specs)], rig.load_core)
    process.wait_until(lambda: process.log.read_text().endswith("}\n"))
    ports = json.loads(process.log.read_text())
    return [App(s["name"], counters[s["slot"]], {"socket": s["socket"]}, ports[s["name"]]) for s in specs]


def stdio_app(rig, name, *, legacy=False):
    """An app that the door starts. It moves to the load's core, or it would inherit the door's."""
    path, (counters,) = _counters(rig, 1)
    spec = {"name": name, "slot": 0, "legacy": legacy, "hung": False}
    command, *args = pinned(rig.load_core, [*_SERVE, "stdio", path, json.dumps(spec)])
    return App(name, counters, {"command": command, "args": args, "env": {"PYTHONPATH": str(ROOT)}})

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


def http_apps(rig, count, *, name="app", legacy=False, hung=False, dress=None, pem=None):
    """Apps in one process on the load's core. Each has a Unix socket, which the door uses, and a TCP port."""
    path, counters = _counters(rig, count)
    common = {"legacy": legacy, "hung": hung, "dress": dress or ("legacy" if legacy else "modern"), "pem": pem}
    specs = [common | {"name": f"{name}{n:03}", "slot": n, "socket": str(rig.path("s"))} for n in range(count)]
    (described := rig.path("specs")).write_text(json.dumps(specs))
    process = rig.start("apps", [*_SERVE, "http", path, described], rig.load_core)
    process.wait_until(lambda: process.log.read_text().endswith("}\n"))
    ports = json.loads(process.log.read_text())
    extra = {"zap": {"wire": "zap"}, "sse": {"type": "sse"}}.get(dress, {})
    return [App(s["name"], counters[s["slot"]], {"socket": s["socket"]} | extra, ports[s["name"]]) for s in specs]


def stdio_app(rig, name, *, legacy=False):
    """An app that the door starts. It moves to the load's core, or it would inherit the door's."""
    path, (counters,) = _counters(rig, 1)
    spec = {"name": name, "slot": 0, "legacy": legacy, "hung": False}
    command, *args = pinned(rig.load_core, [*_SERVE, "stdio", path, json.dumps(spec)])
    return App(name, counters, {"command": command, "args": args, "env": {"PYTHONPATH": str(ROOT)}})

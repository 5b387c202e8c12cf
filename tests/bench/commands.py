"""Each command, from start to exit."""

import subprocess
import sys
import time

from tests.bench import BenchError, fronts
from tests.bench.fleet import http_apps
from tests.bench.groups import FLEET_SIZE, group
from tests.bench.report import Row
from tests.bench.rig import pinned


def _timed(rig, *command):
    def run():
        start = time.perf_counter()
        done = subprocess.run(pinned(rig.front_core, command), capture_output=True, text=True, stdin=subprocess.DEVNULL)
        if done.returncode:
            raise BenchError(f"{command} failed: {done.stdout[-500:]}{done.stderr[-500:]}")
        return {"ms": (time.perf_counter() - start) * 1e3}

    return run


@group("commands")
def commands(rig):
    """Each command against a healthy local door of 116 apps, beside `python -c 'import httpx, typer'`."""
    door = fronts.door(rig, http_apps(rig, FLEET_SIZE), audit={"enabled": True})
    config = ["--config", door.config]
    arguments = {
        "gate": ["gate", *config],
        "tools": ["tools", *config],
        "call": ["call", door.tool_names(door.apps[0])[0], '{"query": "open"}', *config],
        "status": ["status", *config],
        "gate --save": ["gate", "--save", rig.path("baseline.json"), *config],
        "check": ["check", door.config],
        "keys list": ["keys", "list", *config],
        "audit": ["audit", *config],
        "connect": ["connect", "cursor", *config],
        "stdio": ["stdio", door.config],
        "--help": ["--help"],
    }
    runs = {name: _timed(rig, fronts.FLEETDOOR, *words) for name, words in arguments.items()}
    got = rig.interleave(imports=_timed(rig, sys.executable, "-c", "import httpx, typer"), **runs)
    for name in runs:
        beside = "`import httpx, typer`", got["imports"]["ms"]
        yield Row(f"`fleetdoor {name}`", got[name]["ms"], "ms", *beside, at_most=2 if name == "gate" else None)

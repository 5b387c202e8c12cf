"""Inputs that nothing was tuned to: large results, many apps, callers and connections, and all of it at once."""

import contextlib
import json
import statistics
import subprocess
import sys
import time

from gateway.config.load import load
from gateway.store.state import State
from tests.bench import BenchError, client, fronts, payloads
from tests.bench.fleet import http_apps
from tests.bench.groups import FLEET_SIZE, group
from tests.bench.guards import SECTIONS, guarded
from tests.bench.load import Calls, Lists
from tests.bench.report import Row
from tests.bench.rig import ROOT, Samples, pinned

LARGE = 8_000_000


def _call(front, size):
    return client.modern("tools/call", {"name": front.tool_names(front.apps[0])[0], "arguments": {"size": size}}, 1)


def _one_at_a_time(front, size):
    request, text = _call(front, size), payloads.result_text(size)

    def run():
        times = []
        with client.Connection(front.port) as connection:
            for _ in range(7):
                start = time.perf_counter()
                _, body = connection.post(*request)
                times.append(time.perf_counter() - start)
                if json.loads(body)["result"]["content"][0]["text"] != text:
                    raise front.process.failure(f"did not relay {size} bytes")
        return {"ms": statistics.median(times) * 1e3}

    return run


@group("results")
def large_results(rig):
    """Results of 100 kB, 800 kB and 8 MB through the door and nginx, and the memory that the largest takes."""
    apps = http_apps(rig, 1)
    door, nginx = fronts.door(rig, apps), fronts.nginx(rig, *apps)
    _one_at_a_time(door, 100)()
    before = door.process.peak_megabytes()
    sizes = {"100 kB": 100_000, "800 kB": LARGE // 10, "8 MB": LARGE}
    fronted = {"door": door, "nginx": nginx}
    got = rig.interleave(**{f"{f} {s}": _one_at_a_time(fronted[f], sizes[s]) for s in sizes for f in fronted})
    for size in sizes:
        times = got[f"door {size}"]["ms"], "ms", "nginx", got[f"nginx {size}"]["ms"]
        yield Row(f"A result of {size}", *times, at_most=3 if size == "8 MB" else None)
    peak = Samples([door.process.peak_megabytes() - before])
    yield Row("Peak memory for the 8 MB result", peak, "MB", "its size", Samples([LARGE / 1e6]), at_most=3)
    yield Row("Ten times the bytes", got["door 8 MB"]["ms"], "ms", "800 kB", got["door 800 kB"]["ms"], at_most=12)


@group("growth")
def ten_times_as_many(rig):
    """1, 100 and 1,000 apps; 1, 1,000 and 10,000 callers; 1, 100 and 1,000 connections."""
    apps = http_apps(rig, 1000)
    doors = {count: fronts.door(rig, apps[:count]) for count in (1, 100, 1000)}
    got = rig.interleave(**{str(count): Lists(rig, door) for count, door in doors.items()})
    memory = {count: Samples([door.process.resident_megabytes()]) for count, door in doors.items()}
    yield Row("A list of 1 app", got["1"]["ms"], "ms")
    yield Row("A list of 1,000 apps and 10,000 tools", got["1000"]["ms"], "ms", "100 apps", got["100"]["ms"], 12)
    yield Row("Resident memory at 1,000 apps", memory[1000], "MB", "100 apps", memory[100], at_most=12)

    got = rig.interleave(**{str(n): Calls(rig, doors[1], connections=n) for n in (1, 100, 1000)})
    yield Row("CPU for a call on 1 connection", got["1"]["cpu_us"], "µs")
    yield Row("CPU for a call on 1,000 connections", got["1000"]["cpu_us"], "µs", "100", got["100"]["cpu_us"])

    crowds = {count: _crowd(rig, apps[:1], count) for count in (1, 1000, 10_000)}
    got = rig.interleave(**{str(count): calls for count, (_, calls) in crowds.items()})
    memory = {count: Samples([door.process.resident_megabytes()]) for count, (door, _) in crowds.items()}
    yield Row("CPU for a guarded call, with 1 caller", got["1"]["cpu_us"], "µs")
    # Ten times the callers in twelve times the time is 1.2 times the CPU for each call.
    yield Row("The same with 10,000 callers", got["10000"]["cpu_us"], "µs", "1,000", got["1000"]["cpu_us"], 1.2)
    yield Row("Resident memory with 10,000 callers", memory[10_000], "MB", "1,000", memory[1000], at_most=12)


def _crowd(rig, apps, count):
    """A door with every guard on, and calls by that many keys in rotation, each of which has called before."""
    door = fronts.door(rig, apps, auth={"mode": "keys"}, **SECTIONS)
    with contextlib.closing(State(load(door.config))) as state:
        keys = [{"Authorization": f"Bearer {state.keys.create(f'caller-{n}', 'developer')}"} for n in range(count)]
    calls, (fields, body) = Calls(rig, door, headers=keys), _call(door, 100)
    with client.Connection(door.port) as connection:
        for key in keys:
            if b'"isError":false' not in connection.post(fields | key, body)[1]:
                raise door.process.failure("did not serve a new key")
    return door, calls


_HEAVY = """
import http.client, json, sys
port, headers, body, least = json.loads(sys.argv[1])
connection = http.client.HTTPConnection("127.0.0.1", port)
while True:
    connection.request("POST", "/mcp", body, headers)
    assert len(connection.getresponse().read()) > least
    print(flush=True)
"""


@group("fairness")
def small_beside_large(rig):
    """The p99 of small calls, alone and while lists of 116 apps and results of 8 MB run beside them without pause."""
    apps = http_apps(rig, FLEET_SIZE)
    for guards, (door, headers), most in (("off", (fronts.door(rig, apps), {}), 25), ("on", guarded(rig, apps), 50)):
        got = rig.interleave(added=lambda door=door, headers=headers: _added_latency(rig, door, headers))["added"]
        yield Row(f"p99 of small calls alone, guards {guards}", got["alone"], "ms")
        yield Row(f"What the large ones add to it, guards {guards}", got["ms"], "ms", at_most=most)


def _added_latency(rig, door, headers):
    alone, heavy = _p99(door, headers), []
    with contextlib.ExitStack() as stack:
        for (fields, body), least in ((client.modern("tools/list", {}, 1), 900_000), (_call(door, LARGE), LARGE)):
            job = json.dumps([door.port, fields | headers, body.decode(), least])
            command = pinned(rig.load_core, [sys.executable, "-c", _HEAVY, job])
            heavy.append(stack.enter_context(subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE)))
            stack.callback(heavy[-1].kill)
            heavy[-1].stdout.readline()  # its first is done
        beside = _p99(door, headers)
        if any(process.poll() is not None for process in heavy):
            raise BenchError("a list or a large result failed beside the small calls")
    door.process.wait_until_idle()
    return {"alone": alone, "ms": beside - alone}


def _p99(door, headers):
    """A call every 2 ms, so that those which meet a stall are not outnumbered by a burst between two stalls."""
    (fields, body), times, deadline = _call(door, 100), [], time.monotonic() + 1.5
    with client.Connection(door.port) as connection:
        while (start := time.monotonic()) < deadline:
            if b'"isError":false' not in connection.post(fields | headers, body)[1]:
                raise door.process.failure("failed a small call")
            times.append(time.monotonic() - start)
            time.sleep(0.002)
    return statistics.quantiles(times, n=100, method="inclusive")[98] * 1e3

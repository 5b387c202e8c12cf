"""What is measured, and the targets. To add a group, write a function that takes a rig and yields rows."""

import subprocess
import sys
import time
from functools import partial

import psutil

from tests.bench import BenchError, client, fronts
from tests.bench.fleet import http_apps
from tests.bench.load import Calls, Lists, ListsInTurn
from tests.bench.report import Row
from tests.bench.rig import Samples, pinned

GROUPS = {}
FLEET_SIZE = 116


def group(name):
    return lambda function: GROUPS.setdefault(name, function)


@group("call")
def one_call(rig):
    """A small call through the door, nginx and FastMCP, each in front of the same one app."""
    apps = http_apps(rig, 1)
    rivals = {"fastmcp": Calls(rig, fronts.fastmcp(rig, apps))} if rig.fastmcp else {}
    got = rig.interleave(door=Calls(rig, fronts.door(rig, apps)), nginx=Calls(rig, fronts.nginx(rig, *apps)), **rivals)
    door, nginx = got["door"], got["nginx"]
    yield Row("CPU for one `tools/call`", door["cpu_us"], "µs", "nginx", nginx["cpu_us"], at_most=4.5)
    yield Row("Share of its core that the front used", door["busy_percent"], "%", "nginx", nginx["busy_percent"])
    rate = "Calls a second", door["per_second"], "/s"
    yield Row(*rate, "FastMCP", got["fastmcp"]["per_second"], at_least=30) if rig.fastmcp else Row(*rate)


def _after_a_pause(lists):
    process = lists.front.process
    process.wait_until(lambda: psutil.Process(process.popen.pid).num_fds() < len(lists.apps) / 2)
    return lists.once()


@group("list")
def list_of_the_fleet(rig):
    """A list of 116 apps, healthy and with one hung, beside asking in turn and FastMCP."""
    apps, hung, list_timeout = http_apps(rig, FLEET_SIZE), http_apps(rig, 1, name="hung", hung=True), 2
    hung[0].entry["list_timeout"] = list_timeout
    ailing = Lists(rig, fronts.door(rig, [*hung, *apps[1:]]), hung)
    ailing.once()  # the one list that may wait
    second = ailing.once()
    rivals = {"fastmcp": Lists(rig, fronts.fastmcp(rig, apps))} if rig.fastmcp else {}
    got = rig.interleave(
        door=Lists(rig, fronts.door(rig, apps)),
        ailing=ailing,
        tcp=Lists(rig, fronts.door(rig, [app.over_tcp() for app in apps])),
        in_turn=ListsInTurn(rig, apps),
        rested=partial(_after_a_pause, Lists(rig, fronts.door(rig, apps))),
        **rivals,
    )
    door, in_turn = got["door"]["ms"], ("asking in turn", got["in_turn"]["ms"])
    yield Row("`tools/list`, 116 apps and 1,160 tools", door, "ms", *in_turn, at_most=1 / 3)
    yield Row("The same, and the client parses the reply", got["door"]["parsed_ms"], "ms", *in_turn)
    yield Row("The same list, with the apps on TCP", got["tcp"]["ms"], "ms", *in_turn)
    yield Row("The same list after a pause, when each app is dialled anew", got["rested"]["ms"], "ms", *in_turn)
    if rig.fastmcp:
        yield Row("The same list through FastMCP", got["fastmcp"]["ms"], "ms", "the door", door, at_least=50)
    yield Row("One app hung, from the second list on", got["ailing"]["ms"], "ms", "healthy", door, at_most=2)
    # A median would hide a door that waits for the hung app again now and then.
    slowest = Samples([max(second["ms"], *got["ailing"]["slowest_ms"])])
    yield Row("The slowest of those lists", slowest, "ms", "`list_timeout`", Samples([list_timeout * 1e3]), at_most=0.5)


@group("memory")
def memory_after_many_calls(rig):
    """Resident memory at 116 apps, after lists and a million calls spread over every tool."""
    door = fronts.door(rig, http_apps(rig, FLEET_SIZE))
    lists, calls = Lists(rig, door), Calls(rig, door, seconds=1 if rig.quick else 5)
    lists()
    yield Row("Resident memory at 116 apps", Samples([door.process.resident_megabytes()]), "MB", at_most=100)
    made = 0
    while made < (20_000 if rig.quick else 1_000_000):
        made += calls()["calls"]
        lists.once()
    measure = f"The same after {made:,} calls" + (" (the million calls were not made)" if rig.quick else "")
    yield Row(measure, Samples([door.process.resident_megabytes()]), "MB", at_most=100)


@group("start")
def start_up(rig):
    """From exec to the first complete `tools/list` of one running app."""
    apps = http_apps(rig, 1)

    def door():
        start = time.perf_counter()
        front = fronts.launch_door(rig, apps)
        front.process.wait_until(Lists(rig, front).once, interval=0.002)
        elapsed = time.perf_counter() - start
        front.process.stop()
        return {"ms": elapsed * 1e3}

    def imports():
        start = time.perf_counter()
        if subprocess.run(pinned(rig.front_core, [sys.executable, "-c", "import fastapi, uvicorn"])).returncode:
            raise BenchError("the baseline needs fastapi and uvicorn installed")
        return {"ms": (time.perf_counter() - start) * 1e3}

    got = rig.interleave(door=door, imports=imports)
    baseline = "`import fastapi, uvicorn`", got["imports"]["ms"]
    yield Row("From exec to the first answer", got["door"]["ms"], "ms", *baseline, at_most=2.5)


@group("listeners")
def idle_listeners(rig):
    """Resident memory with 5,000 acknowledged `subscriptions/listen` streams open."""
    door = fronts.door(rig, http_apps(rig, 1))
    streams = [rig.enter_context(client.open_listener(door.port, number)) for number in range(5000)]
    Lists(rig, door).once()
    resident = door.process.resident_megabytes()
    if ended := sum(not client.still_streams(stream) for stream in streams):
        raise door.process.failure(f"ended {ended} of the streams")
    yield Row("Resident memory with 5,000 idle listeners", Samples([resident]), "MB", at_most=150)

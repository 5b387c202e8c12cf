import argparse
import shutil
import sys
import tempfile
import threading
import time
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from random import Random, randrange

from tests.door import Door, fleetdoor
from tests.puppet.process import alive
from tests.soak import footprint
from tests.soak.clients import Legacy, Modern
from tests.soak.evidence import Evidence
from tests.soak.faults import Faults
from tests.soak.fleet import Fleet
from tests.soak.load import GHOST, ROLES, Load

CLIENTS = [(era, name) for name in ROLES if name != GHOST for era in (Modern, Legacy)]
# A run in which one of these never happened has proved nothing about it.
MUST_HAPPEN = [
    *(f"calls by {era} clients" for era in ("modern", "legacy")),
    *(f"changes heard by {era} listeners" for era in ("modern", "legacy")),
    *("calls: ok", "calls: interrupted", "calls: unavailable", "lists", "lists that named an app"),
    *("questions answered", "cancellations that reached the app"),
    *(f"fault: app {how}" for how in ("killed", "frozen", "restarted")),
    *("fault: garbage sent", "fault: client vanished", "fault: client read slowly"),
    *("fault: config reloaded", "fault: config broken"),
]
_RECOVERY = 60  # the door's longest pause before a restart is 30 s


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description="Mixed load and faults on twenty apps.")
    parser.add_argument("--seconds", type=float, default=600, help="how long the faults go on")
    parser.add_argument("--seed", type=int, default=randrange(1 << 32), help="fixes the choices, but not the timing")
    parser.add_argument("--workers", type=int, default=1)
    return parser.parse_args()


def storm(load, faults, seconds, seed):
    def random(role):
        return Random(f"{seed} {role}")

    jobs = [partial(load.work, era, name, random(era.__name__ + name)) for era, name in CLIENTS]
    jobs += [partial(load.listen, Modern, "ann"), partial(load.listen, Legacy, "bob")]
    jobs += [partial(load.misbehave, random("clients")), partial(faults.harm_config, random("config"))]
    jobs += [partial(faults.harm_apps, apps, random(apps)) for apps in faults.lanes(random("lanes"))]
    ended = threading.Event()
    with ThreadPoolExecutor(len(jobs)) as threads:
        running = [threads.submit(job, ended) for job in jobs]
        try:
            wait(running, seconds, FIRST_EXCEPTION)
        finally:
            ended.set()
    for job in running:
        job.result()


def heal(load, evidence):
    """Until every app serves both eras. A tour also uses up the garbage that an app has yet to send."""
    deadline = time.monotonic() + _RECOVERY
    while failed := load.tour(Modern, "ann") | load.tour(Legacy, "dan"):
        if time.monotonic() > deadline:
            return evidence.violate("every app comes back", sorted(failed))
        time.sleep(0.5)
    return None


@contextmanager
def watched(door, key):
    """One listener throughout, so that the door watches the same apps at the start and at the end."""
    caller = Modern(door.url, "dan", key, trusted=True)
    with caller.listen():
        yield
    caller.close()


def soak(directory, fleet, evidence, options):
    fleet.write_config()
    keys = {name: fleetdoor(directory, "keys", "create", name, "--role", role) for name, role in ROLES.items()}
    keys = {name: created.stdout.strip() for name, created in keys.items()}
    door = Door(directory, "--workers", options.workers, env=fleet.trust | footprint.census_environment(directory))
    try:
        load = Load(door.wait_ready(), keys, evidence)
        door.http.close()  # its idle connection would end during the run, and hide one that leaked
        with watched(door, keys["dan"]):
            heal(load, evidence)
            for era, name in CLIENTS:
                load.tour(era, name, large=name == "cat")
            first = footprint.at_rest(door)
            storm(load, Faults(door, fleet, evidence), options.seconds, options.seed)
            heal(load, evidence)
            last = footprint.back_to(first, door)
    finally:
        try:
            door.stop()
        except AssertionError:
            evidence.violate(
                "the door logs no traceback", door.output.partition("Traceback")[2].partition("\n")[0][-600:]
            )
    for measure in footprint.SLACK:
        print(f"{measure:<40}{first.totals[measure]:>9} -> {last.totals[measure]}")
    for measure, growth in last.beyond(first).items():
        evidence.violate(f"{measure} end where they began", growth)
    if door.process.returncode or any(map(alive, last.family)):
        evidence.violate("the door stops cleanly", (door.process.returncode, list(filter(alive, last.family))))
    evidence.judge_records(fleet.records)
    evidence.judge_audit(door)


def main():
    options, evidence = parse_options(), Evidence()
    directory = Path(tempfile.mkdtemp(prefix="soak-"))
    print(
        f"--seconds {options.seconds:g} --seed {options.seed} --workers {options.workers}, in {directory}", flush=True
    )
    with Fleet(directory) as fleet:
        soak(directory, fleet, evidence, options)
    for what in MUST_HAPPEN:
        if not evidence.counts[what]:
            evidence.violate("every kind of load and fault occurs", what)
    for what in sorted({*evidence.counts, *MUST_HAPPEN}):
        print(f"{what:<40}{evidence.counts[what]:>9}")
    for promise, details in evidence.violations.items():
        print(f"\nBROKEN, {len(details)} times: {promise}", *details[:5], sep="\n  ")
    if evidence.violations:
        sys.exit(f"\nThe door's log and the apps' records are kept in {directory}")
    shutil.rmtree(directory)
    print("clean")


if __name__ == "__main__":
    main()

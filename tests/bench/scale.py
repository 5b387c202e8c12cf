"""What workers and a cluster cost."""

from contextlib import suppress

import psutil

from tests.bench import client, fronts
from tests.bench.fleet import http_apps, stdio_app
from tests.bench.groups import group
from tests.bench.guards import CALLER, SECTIONS, AuditedCalls, _command, guarded
from tests.bench.report import Row
from tests.bench.rig import free_port
from tests.scale.services import Postgres, Valkey, new_cluster, query

WORKERS = 2


def _cpu_seconds(process):
    """With the children that it has, and those that have ended."""
    total = sum(process.cpu_times()[:4])
    for child in process.children():
        with suppress(psutil.NoSuchProcess):
            total += _cpu_seconds(child)
    return total


def _with_a_key(rig, front):
    made = _command(rig, front.config, "keys", "create", CALLER, "--role", "developer")
    return front, {"Authorization": f"Bearer {made.strip()}"}


def _with_workers(rig, apps):
    """The same config, served by workers. Like every front, they all have one core."""
    single, headers = guarded(rig, apps)
    single.process.stop()
    port = free_port()
    command = [fronts.FLEETDOOR, "serve", single.config, "--listen", f"127.0.0.1:{port}", "--workers", WORKERS]
    process = rig.start("door", command, rig.front_core)
    process.wait_until(lambda: b'"listening"' in process.log.read_bytes() and client.is_ready(port))
    return fronts.Front(process, port, apps, single.config), headers


class WorkersCalls(AuditedCalls):
    """Adds the workers' CPU to the parent's, and proves that each worker had its share."""

    def __init__(self, rig, front, headers):
        super().__init__(rig, front, headers)
        children = psutil.Process(front.process.popen.pid).children()
        self._workers = [each for each in children if "gateway.cli.worker" in each.cmdline()]

    def __call__(self):
        before = [_cpu_seconds(each) for each in self._workers]
        measures = super().__call__()
        spent = [_cpu_seconds(each) - was for each, was in zip(self._workers, before, strict=True)]
        measures["cpu_us"] += sum(spent) / measures["calls"] * 1e6
        return measures | {"least_share": min(spent) / sum(spent) * 100}


class ClusterCalls(AuditedCalls):
    """Reads the audit log from PostgreSQL, and also gives the CPU of each store."""

    def __init__(self, rig, front, headers, database, **stores):
        super().__init__(rig, front, headers)
        self._url = database
        self._stores = {name: psutil.Process(store.process.pid) for name, store in stores.items()}

    def _query(self, sql, *parameters):
        return query(self._url, sql.replace("?", "%s"), *parameters)[0][0]

    def __call__(self):
        before = {name: _cpu_seconds(store) for name, store in self._stores.items()}
        measures = super().__call__()
        spent = {name: _cpu_seconds(store) - before[name] for name, store in self._stores.items()}
        return measures | {name: seconds / measures["calls"] * 1e6 for name, seconds in spent.items()}


@group("scale")
def workers_and_cluster(rig):
    """A call with every guard on: in one process, with two workers, and in a cluster on Valkey and PostgreSQL."""
    apps = http_apps(rig, 1)
    valkey, postgres = rig.enter_context(Valkey()), rig.enter_context(Postgres())
    cluster = new_cluster(valkey, postgres)
    replica = _with_a_key(rig, fronts.door(rig, apps, auth={"mode": "keys"}, cluster=cluster, **SECTIONS))
    crew = _with_workers(rig, apps)
    contenders = {
        "single": AuditedCalls(rig, *guarded(rig, apps)),
        "workers": WorkersCalls(rig, *crew),
        "as busy": WorkersCalls(rig, *crew),
        "cluster": ClusterCalls(rig, *replica, cluster["database"], valkey=valkey, postgres=postgres),
    }
    contenders["as busy"].connections *= WORKERS  # with fewer connections a process commits smaller groups
    got = rig.interleave(**contenders)
    for contender in contenders.values():
        _command(rig, contender.front.config, "audit", "verify")
    single, workers, replica = ("one process", got["single"]["cpu_us"]), got["workers"], got["cluster"]
    yield Row("CPU for one guarded call with two workers, parent included", workers["cpu_us"], "µs", *single, 1.3)
    yield Row("Share of that work done by the less busy worker", workers["least_share"], "%", at_least=25)
    as_busy = "The same when each worker has as many connections as the one process"
    yield Row(as_busy, got["as busy"]["cpu_us"], "µs", *single)
    yield Row("CPU for one guarded call in cluster mode", replica["cpu_us"], "µs", *single, 1.3)
    yield Row("PostgreSQL's CPU for that call", replica["postgres"], "µs")
    yield Row("Valkey's CPU for that call", replica["valkey"], "µs")
    yield from _through_the_parent(rig)


def _through_the_parent(rig):
    got = rig.interleave(
        single=AuditedCalls(rig, *guarded(rig, [stdio_app(rig, "alone")])),
        workers=WorkersCalls(rig, *_with_workers(rig, [stdio_app(rig, "shared")])),
    )
    measure = "The same with two workers to a stdio app, which the parent relays"
    yield Row(measure, got["workers"]["cpu_us"], "µs", "one process", got["single"]["cpu_us"])

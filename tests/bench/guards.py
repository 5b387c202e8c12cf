"""What the guards cost."""

import contextlib
import json
import sqlite3
import subprocess
import time

from gateway.config.load import load
from gateway.store.state import DATABASE_FILE, State
from tests.bench import BenchError, client, fronts
from tests.bench.fleet import http_apps
from tests.bench.groups import group
from tests.bench.load import Calls
from tests.bench.report import Row
from tests.bench.rig import Samples, on_core, pinned
from tests.oauth.servers import AUDIENCE, Issuer, key
from tests.pii import throughput

CALLER = "bench"
SECTIONS = {
    "audit": {"enabled": True},
    "limits": {"rate_limit_rpm": 100_000_000},
    "pii": {"tokenize_responses": True},
    # A rule about names, so that the policy has to look at each.
    "roles": {"developer": {"deny": ["*/*_purge_*"], "confirm": ["*/*_destroy_*"]}},
}


def guarded(rig, apps):
    """A door with every guard on, and the headers of an untrusted caller with a key."""
    front = fronts.door(rig, apps, auth={"mode": "keys"}, **SECTIONS)
    made = _command(rig, front.config, "keys", "create", CALLER, "--role", "developer")
    return front, {"Authorization": f"Bearer {made.strip()}"}


def _guarded_with_jwt(rig, apps):
    issuer = rig.enter_context(Issuer())
    issuer.keys = [key("bench", "RSA", 2048)]
    front = fronts.door(
        rig, apps, auth={"mode": "oidc", "oidc": {"issuer": issuer.url, "audience": AUDIENCE}}, **SECTIONS
    )
    token = issuer.mint(header={"alg": "RS256"}, sub=CALLER, roles=["developer"])
    return front, {"Authorization": f"Bearer {token}"}


def _command(rig, config, *arguments):
    argv = pinned(rig.front_core, [fronts.FLEETDOOR, *arguments, "--config", config])
    run = subprocess.run(argv, capture_output=True, text=True)
    if run.returncode:
        raise BenchError(f"fleetdoor {' '.join(arguments)} failed: {run.stdout}{run.stderr}")
    return run.stdout


class AuditedCalls(Calls):
    """Proves that the caller is a guarded one, and in each round that the audit log holds every call."""

    def __init__(self, rig, front, headers):
        super().__init__(rig, front, headers=headers)
        self._database = load(front.config).state_dir / DATABASE_FILE
        call = {"name": front.tool_names(front.apps[0])[0], "arguments": {"query": "[PII_EMAIL_damaged]"}}
        fields, body = client.modern("tools/call", call, 1)
        with client.Connection(front.port) as connection:
            if connection.post(fields, body)[0].status != 401:
                raise front.process.failure("served a caller with no credential")
            if b"not sent" not in connection.post(fields | headers, body)[1]:
                raise front.process.failure("has no PII guard for this caller")

    def __call__(self):
        before = self._query("SELECT max(seq) FROM audit")
        measures = super().__call__()
        sql = (
            "SELECT count(*) FROM audit WHERE seq > ? AND actor = ? AND category = 'tool_invocation' AND outcome = 'ok'"
        )
        recorded = self._query(sql, before, CALLER)
        if not measures["calls"] <= recorded <= measures["calls"] + self.connections:
            raise BenchError(f"the door answered {measures['calls']} calls, but its audit log holds {recorded}")
        return measures

    def _query(self, sql, *parameters):
        with contextlib.closing(sqlite3.connect(self._database)) as connection:
            return connection.execute(sql, parameters).fetchone()[0]


@group("guards")
def every_guard_on(rig):
    """A call with a key or a JWT, policy, limits, audit and PII all on; the PII scan; queries of a long audit log."""
    yield from _calls(rig)
    yield from _scans(rig)
    yield from _queries(rig)


def _calls(rig):
    apps = http_apps(rig, 1)
    doors = {"a key": guarded(rig, apps), "a JWT": _guarded_with_jwt(rig, apps)}
    contenders = {name: AuditedCalls(rig, *door) for name, door in doors.items()}
    got = rig.interleave(**contenders, nginx=Calls(rig, fronts.nginx(rig, *apps)))
    for name, (front, _) in doors.items():
        _command(rig, front.config, "audit", "verify")
        measure = f"CPU for one `tools/call` with {name} and every guard on"
        yield Row(measure, got[name]["cpu_us"], "µs", "nginx", got["nginx"]["cpu_us"], at_most=6.5)


def _scans(rig):
    small, large = 100_000, 10_000_000
    with on_core(rig.front_core):
        rounds = [throughput.measure((small, large)).values() for _ in range(1 if rig.quick else 3)]
    slowest = {size: Samples(min(kind[size] for kind in kinds) for kinds in rounds) for size in (small, large)}
    yield Row("PII scan of 100 kB without PII, the slowest kind of text", slowest[small], "MB/s", at_least=300)
    yield Row("The same of 10 MB", slowest[large], "MB/s", at_least=300)
    yield Row("The scan is linear: its speed at 10 MB", slowest[large], "MB/s", "100 kB", slowest[small], at_least=0.7)


def _queries(rig):
    size = 100_000 if rig.quick else 1_000_000
    long, short = _audit_log(rig, size), _audit_log(rig, 1000)

    def query(config, count, *filters):
        def run():
            start = time.perf_counter()
            found = _command(rig, config, "audit", "--json", *filters)
            elapsed = time.perf_counter() - start
            if len(json.loads(found)) != count:
                raise BenchError(f"fleetdoor audit {' '.join(filters)} did not find {count} events")
            return {"ms": elapsed * 1e3}

        return run

    queries = {
        "the newest 50": query(long, 50),
        "a rare actor": query(long, 1, "--actor", "rare"),
        "a rare category": query(long, 1, "--category", "routing"),
        "the last 30 days": query(long, 10, "--since", "30d"),
        "all three filters": query(long, 1, "--actor", "rare", "--category", "routing", "--since", "2000-01-01"),
    }
    got = rig.interleave(short=query(short, 50), **queries)
    for name in queries:
        measure = f"`fleetdoor audit` at {size:,} events: {name}"
        yield Row(measure, got[name]["ms"], "ms", "at 1,000", got["short"]["ms"], at_most=2)
    start = time.perf_counter()
    if f" {size} events" not in _command(rig, long, "audit", "verify"):
        raise BenchError(f"fleetdoor audit verify did not check {size} events")
    yield Row(f"`fleetdoor audit verify` at {size:,} events", Samples([time.perf_counter() - start]), "s")


def _audit_log(rig, size):
    """The config of a log whose first event is the rare one, and whose last ten are recent."""
    config = rig.path("fleetdoor.toml")
    config.write_text(f"server.state_dir = {json.dumps(str(rig.path('state')))}\n")
    now = time.time_ns() // 1000

    def event(number):
        when = now if number >= size - 10 else now - 60 * 86_400_000_000 + number
        actor, category = (f"caller-{number % 100}", "tool_invocation") if number else ("rare", "routing")
        return when, actor, category, "tools/call", "app/search_records", "ok", 1500, 1

    with contextlib.closing(State(load(config))) as state:
        for first in range(0, size, 50_000):
            state.audit.append([*map(event, range(first, min(first + 50_000, size)))])
    return config

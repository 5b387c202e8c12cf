"""What a running door records. tests/store is about the log itself."""

import json
import resource
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime

import httpx
import pytest

from tests.door import eventually, write_config
from tests.guards.people import ERAS, KEYS, Person, database, furnish, playing, rows, state_of, stored_bytes
from tests.puppet import moves, text
from tests.soak.starved import limited, needs_prlimit

FULL_DISK = "CREATE TRIGGER full BEFORE INSERT ON audit BEGIN SELECT RAISE(ABORT, 'the disk is full'); END"


@pytest.fixture(scope="module")
def app(module_puppet):
    return furnish(module_puppet("echo", "hidden"), prompts=["greet"], templates=["db://{+path}"])


@pytest.fixture(scope="module")
def door(module_door_for, app):
    apps = {"app": app.config | {"call_timeout": 1}}
    return module_door_for(apps, auth=KEYS, roles={"developer": {"deny": ["app/hidden"]}})


def verified(directory):
    with state_of(directory) as state:
        return state.audit.verify()


def total(directory, **equal):
    return sum(count for (count,) in rows(directory, "count", **equal))


@pytest.mark.parametrize("era", [*ERAS, "bare"])
def test_each_call_and_refusal_is_recorded_before_it_is_answered(door, era):
    person = Person(door, era=era)
    person.list()
    expected = []
    for method, params, event in [
        ("tools/call", {"name": "echo"}, ("tool_invocation", "tools/call", "app/echo", "ok")),
        ("tools/call", {"name": "hidden"}, ("trust_enforcement", "tools/call", "app/hidden", "denied")),
        ("tools/call", {"name": "nothing"}, ("routing", "tools/call", "nothing", "unknown")),
        ("prompts/get", {"name": "greet"}, ("data_access", "prompts/get", "app/greet", "ok")),
        ("resources/read", {"uri": "db://u:pw@h/t?q=1#f"}, ("data_access", "resources/read", "app/db://h/t", "ok")),
        ("no/method", {}, ("routing", "request", "no/method", "unknown")),
    ]:
        person.post(method, params)
        expected.append(event)
        assert person.events() == expected


@pytest.mark.parametrize(
    ("move", "outcome"),
    [
        (moves.result(text("no", isError=True)), "tool_error"),
        (moves.error(-32000), "error"),
        (moves.die, "interrupted"),
        (moves.status(401), "unavailable"),
    ],
)
def test_the_outcome_says_how_the_call_ended(door, app, move, outcome):
    person = Person(door)
    with playing(app, {"tools/call": move}):
        person.post("tools/call", {"name": "echo"})
    assert person.events() == [("tool_invocation", "tools/call", "app/echo", outcome)]


def test_an_event_has_its_time_and_duration(door, app):
    person, began = Person(door), time.time()
    with playing(app, {"tools/call": moves.hang}):
        person.call("echo")
    ended = time.time()
    (event,) = json.loads(door.command("audit", "--actor", person.name, "--json").stdout)
    assert began <= datetime.fromisoformat(event["time"]).timestamp() <= ended
    assert 1000 <= event["duration_ms"] <= (ended - began) * 1000
    found = Person(door, "operator").http.get(door.origin + "/v1/audit", params={"actor": person.name})
    assert found.json() == {"events": [event]}


@pytest.mark.parametrize("query", ["limit=0", "limit=1001", "limit=x", "category=nope", "since=yesterday"])
def test_a_bad_filter_over_http_is_a_clear_error(door, query):
    response = Person(door, "admin").http.get(f"{door.origin}/v1/audit?{query}")
    assert (response.status_code, response.json()["error"]["code"]) == (400, -32602)


def test_arguments_results_and_keys_are_never_stored(door, app):
    person = Person(door)
    person.call("echo", {"password": "argument-marker"}, meta={"note": "meta-marker"})
    with playing(app, {"tools/call": moves.error(-32000, "error-marker")}):
        person.refusal("echo")
    door.client(key="fd_wrong-marker").post("tools/list")
    person.call("echo")
    assert len(person.events()) == 3
    assert b"-marker" not in stored_bytes(door.directory)
    assert person.key.encode() not in stored_bytes(door.directory)


def test_an_odd_name_is_stored_as_text_and_breaks_nothing(door):
    person = Person(door, era="bare")
    for name in ("'); DROP TABLE audit; --", "a\0b", "\x1b[2J\nforged", "é" * 1000, "\ud800"):
        body = person.request("tools/call", {"name": name})["json"]
        assert "error" in person.http.post(door.url, content=json.dumps(body)).json()
    person.call("echo")
    assert max(len(target) for (target,) in person.events("target")) == 300
    shown = door.command("audit", "--actor", person.name).stdout
    assert ("DROP TABLE" in shown, "\x1b" in shown, "\nforged" in shown) == (True, False, False)
    assert verified(door.directory) == len(rows(door.directory))


def test_refusals_of_a_role_on_other_routes_are_recorded(door):
    person = Person(door)
    assert person.http.get(door.origin + "/v1/audit").status_code == 403
    assert person.events("category, target, outcome") == [("trust_enforcement", "/v1/audit", "denied")]


def test_starts_stops_reloads_and_key_changes_are_recorded(door_for, puppet):
    app = puppet("echo", transport="stdio")
    door = door_for({"app": app.config}, auth=KEYS).wait_ready()
    person = Person(door)
    person.call("echo")
    person.revoke()
    write_config(door.directory, {"app": app.config, "new": puppet().config}, auth=KEYS)
    eventually(lambda: door.logged("config reloaded"))
    door.stop()
    assert sorted(rows(door.directory, "actor, category, action, target")) == [
        (person.name, "tool_invocation", "tools/call", "app/echo"),
        ("fleetdoor", "package_lifecycle", "app_add", "new"),
        ("fleetdoor", "system_event", "app_start", "app"),
        ("fleetdoor", "system_event", "app_stop", "app"),
        ("fleetdoor", "system_event", "door_start", ""),
        ("fleetdoor", "system_event", "door_stop", ""),
        ("fleetdoor", "system_event", "reload", ""),
        ("local", "trust_enforcement", "key_create", f"{person.name} (developer)"),
        ("local", "trust_enforcement", "key_revoke", person.name),
    ]


def test_strangers_and_the_rate_limited_are_counted_by_the_minute(door_for):
    door = door_for({}, auth=KEYS, limits={"rate_limit_rpm": 1})
    person = Person(door)
    person.list()
    for number in range(60):
        assert (
            door.http.get(f"{door.origin}/{number}", headers={"Authorization": f"Bearer {number}"}).status_code == 401
        )
        assert person.post("tools/call", {"name": str(number)}).status_code == 429
    door.stop()
    for actor, outcome in (("anonymous", "unauthenticated"), (person.name, "rate_limited")):
        assert total(door.directory, actor=actor, outcome=outcome) == 60
        assert len(rows(door.directory, actor=actor)) <= 4  # the first and the rest, of two minutes at most


def hammer(client, answered, enough):
    with suppress(httpx.TransportError):
        while not enough():
            client.call("echo")
            answered.append(1)


def test_an_answered_call_is_in_the_log_after_kill_9(door_for, puppet):
    door, answered = door_for({"app": puppet("echo").config}), []
    with ThreadPoolExecutor(8) as pool:
        jobs = [pool.submit(hammer, door.client(), answered, bool) for _ in range(8)]
        try:
            eventually(lambda: len(answered) > 200)
        finally:
            door.process.kill()
    assert [job.result() for job in jobs] == [None] * 8
    assert len(answered) <= total(door.directory, action="tools/call", outcome="ok") <= len(answered) + 8
    assert door.command("audit", "verify").returncode == 0


def test_an_answer_waits_for_its_record(door, app):
    person, reached = Person(door), threading.Event()
    person.list()
    with playing(app, {"tools/call": lambda request: reached.set() or app.behave(request)}):
        with database(door.directory) as other_writer:
            other_writer.execute("BEGIN IMMEDIATE")
            stream = person.start_call("echo")
            assert reached.wait(20)
            assert person.names() == ["echo"]  # the door is not held up meanwhile
            assert not stream.ended.wait(0.2)
        assert "result" in stream.last


def test_calls_are_refused_while_the_log_cannot_be_written(door_for, puppet):
    app = puppet("echo")
    door = door_for({"app": app.config}).wait_ready()
    door.call("echo")
    with database(door.directory) as connection:
        connection.execute(FULL_DISK)
        withheld, refused = (door.post("tools/call", {"name": "echo"}) for _ in range(2))
        assert (withheld.status_code, refused.status_code) == (503, 503)
        assert "audit log" in withheld.text and "may have run" in withheld.text
        assert "audit log" in refused.text and "did not run" in refused.text
        assert len(app.received("tools/call")) == 2
        assert [door.http.get(door.origin + path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        connection.execute("DROP TRIGGER full")
    door.wait_ready().call("echo")
    assert total(door.directory, action="tools/call", outcome="ok") == len(app.received("tools/call")) == 3
    assert total(door.directory, category="trust_enforcement") == 1
    assert verified(door.directory) == len(rows(door.directory))


def test_several_doors_and_commands_append_to_one_chain(door_for, puppet):
    apps, answered = {"app": puppet("echo").config}, []
    first = door_for(apps, auth=KEYS)
    doors = [first, door_for(apps, auth=KEYS, directory=first.directory)]
    key, done = Person(first, "service").key, threading.Event()
    with ThreadPoolExecutor(4) as pool:
        jobs = [pool.submit(hammer, door.client(key=key), answered, done.is_set) for door in doors * 2]
        try:
            assert first.command("keys", "create", "meanwhile", "--role", "viewer").returncode == 0
            assert first.command("audit", "verify").returncode == 0
        finally:
            done.set()
    assert [job.result() for job in jobs] == [None] * 4
    assert total(first.directory, action="tools/call") == len(answered) > 4
    assert verified(first.directory) == len(rows(first.directory))


def test_retention_drops_old_events_and_the_chain_still_verifies(door_for, tmp_path):
    write_config(tmp_path, {})
    day = 86_400_000_000
    with state_of(tmp_path) as state:
        for age, count in ((31, 2500), (29, 3)):
            event = (time.time_ns() // 1000 - age * day, f"aged-{age}", "routing", "request", "", "ok", 0, 1)
            state.audit.append([event] * count)
    door = door_for({}, directory=tmp_path, audit={"retention_days": 30})
    assert eventually(lambda: rows(tmp_path, "count", action="audit_prune")) == [(2500,)]
    assert (total(tmp_path, actor="aged-31"), total(tmp_path, actor="aged-29")) == (0, 3)
    assert door.command("audit", "verify").stdout == "The chain is whole: 5 events.\n"


def test_with_audit_off_nothing_is_recorded_and_keys_still_work(door_for, puppet):
    door = door_for({"app": puppet("echo").config}, auth=KEYS, audit={"enabled": False})
    Person(door).call("echo", {"to": "dana@example.com"})
    assert door.post("tools/list").status_code == 401
    door.stop()
    assert rows(door.directory) == []


@needs_prlimit
def test_a_real_write_error_refuses_calls_until_it_ends(door_for, puppet):
    door = door_for({"app": puppet("echo").config}).wait_ready()
    door.call("echo")
    size = (door.directory / "state" / "fleetdoor.db-wal").stat().st_size
    with limited(door, resource.RLIMIT_FSIZE, size):
        assert door.post("tools/call", {"name": "echo"}).status_code == 503
    door.wait_ready().call("echo")
    assert total(door.directory, action="tools/call", outcome="ok") == 3
    assert verified(door.directory) == len(rows(door.directory))

"""A replica, and then each store, killed and frozen under load behind nginx."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import pytest

from gateway.doors.identity import TRUST_WITHOUT_STORE
from gateway.store.database import PATIENCE
from tests.door import Client, Door, eventually, write_config
from tests.protocol.agent import LEGACY
from tests.protocol.apps import specimen
from tests.protocol.asking import pause
from tests.protocol.wires import HttpWire
from tests.puppet import moves
from tests.scale.callers import KEYS, Load, new_key, recorded_calls, status_of
from tests.scale.crew import frozen
from tests.scale.replicas import balancer
from tests.scale.services import query

pytestmark = pytest.mark.outside

CALLERS = 4
ROOMY = {"rate_limit_rpm": 10**6}
REDIS_DOWN = "redis is down; limits are this replica's own until it is back"


@contextmanager
def killed(service):
    service.kill()
    yield
    service.start()


OUTAGES = pytest.mark.parametrize("outage", [killed, lambda service: service.frozen()], ids=["killed", "frozen"])


def numbers_run(app):
    return sorted(request.params["arguments"].get("number", -1) for request in app.received("tools/call"))


def readiness(doors):
    return [door.http.get(door.origin + "/readyz").status_code for door in doors]


def test_when_a_replica_dies_only_its_calls_in_flight_fail(puppet, replicas_for, connect):
    app, slow = puppet("echo"), puppet("slow")
    doors = replicas_for({"app": app.config, "slow": slow.config}, auth=KEYS, limits=ROOMY)
    (name, key), (_, other) = new_key(doors[0]), new_key(doors[0])
    session = connect(doors[0], LEGACY, key=other)
    slow.on["tools/call"] = hold = moves.Hold(slow.behave)
    with balancer(doors) as nginx, ThreadPoolExecutor() as pool:
        held = [pool.submit(status_of, Client(nginx.url, key=other), "slow") for _ in doors]  # one on each
        eventually(lambda: len(slow.received("tools/call")) == 2)
        with Load().on([nginx.url] * CALLERS, key) as load:
            assert len(nginx.served_by) == 2
            doors[0].process.kill()
            doors[0].process.wait()
            load.answered_more(100)
        hold.release()
        assert sorted(call.result(20) for call in held) == [200, 502]
    assert len(load.failed) <= CALLERS
    assert {each.status for each in load.failed} <= {502}
    assert len(set(numbers_run(app))) == len(numbers_run(app))
    assert len(load.answered) <= len(recorded_calls(doors[1], name)) <= len(load.attempts)
    moved = connect(doors[1], LEGACY, key=other)
    moved.session = session.session
    assert moved.data("echo")["name"] == "echo"


@pytest.mark.parametrize("fate", ["killed", "frozen"])
def test_a_ticket_of_a_replica_that_is_gone_fails_clearly_and_the_rest_goes_on(replicas_for, connect, fate):
    doors = replicas_for({"specimen": specimen(LEGACY)}, auth=KEYS)
    (name, key), (_, other) = new_key(doors[0]), new_key(doors[0])
    one, two = (connect(door, key=other) for door in doors)
    _, retry = pause(one, "ask")
    with (
        Load().on([doors[0].url] * CALLERS, other),
        Load().on([doors[1].url] * 2, key) as load,
        frozen(psutil.Process(doors[0].process.pid)),  # perhaps while it holds the audit log's lock
    ):
        if fate == "killed":
            doors[0].process.kill()
            doors[0].process.wait()
        result = two.result("tools/call", retry)
        assert connect(HttpWire([doors[1].url], other), LEGACY).data("echo", {"a": 1}) == {"a": 1}
        load.answered_more()
    assert (result["isError"], result["_meta"]["fleetdoor/mayHaveRun"]) == (True, True)
    assert (load.failed, recorded_calls(doors[1], name)) == ([], ["ok"] * len(load.answered))


@OUTAGES
def test_without_redis_calls_go_on(puppet, replicas_for, valkey, connect, outage):
    doors = replicas_for({"app": puppet("echo").config}, auth=KEYS, limits=ROOMY)
    (name, key), (_, other) = new_key(doors[0]), new_key(doors[0])
    with balancer(doors) as nginx, Load().on([nginx.url] * CALLERS, key) as load:
        with outage(valkey):
            eventually(lambda: all(door.logged(REDIS_DOWN) for door in doors))
            load.answered_more()
            assert readiness(doors) == [200, 200]
            session = connect(HttpWire([door.url for door in doors], other), LEGACY)
            assert [session.data("echo")["name"] for _ in doors] == ["echo"] * 2
        eventually(lambda: all(len(door.logged("redis connected")) == 2 for door in doors))
        load.answered_more()
    assert (load.failed, recorded_calls(doors[0], name)) == ([], ["ok"] * len(load.answered))


def test_without_redis_each_replica_has_its_own_limits_until_it_is_back(puppet, replicas_for, valkey):
    def let_through():
        _, key = new_key(doors[0])
        both = [door.client(key=key) for door in doors]
        return [status_of(client) for client in both * 4].count(200)

    with killed(valkey):
        doors = replicas_for({"app": puppet("echo").config}, auth=KEYS, limits={"rate_limit_rpm": 3})
        assert let_through() == 6
    eventually(lambda: all(door.logged("redis connected") for door in doors))
    assert let_through() == 3


@OUTAGES
def test_without_postgres_no_call_is_answered_unrecorded_and_trust_ends(puppet, replicas_for, postgres, outage):
    app = puppet("echo")
    doors = replicas_for({"app": app.config}, auth=KEYS)
    (name, key), (_, other) = new_key(doors[0]), new_key(doors[0])
    listers = [door.client(key=other) for door in doors]
    assert [lister.names() for lister in listers] == [["echo"]] * 2
    with balancer(doors) as nginx, Load().on([nginx.url] * CALLERS, key) as load:
        with outage(postgres):
            since = time.monotonic()
            eventually(lambda: readiness(doors) == [503, 503])
            answered, run = len(load.answered), len(numbers_run(app))
            load.pause = 0.2
            time.sleep(max(0, since + TRUST_WITHOUT_STORE + 0.05 - time.monotonic()))  # the promise is of a time
            refusals = [lister.post("tools/list") for lister in listers]
            assert [(each.status_code, "keys cannot be checked" in each.text) for each in refusals] == [(503, True)] * 2
            assert (len(load.answered), len(numbers_run(app))) == (answered, run)
            assert [door.http.get(door.origin + "/healthz").status_code for door in doors] == [200, 200]
        eventually(lambda: readiness(doors) == [200, 200])
        load.pause = 0
        load.answered_more()
    assert {each.status for each in load.failed} == {503}
    withheld = [each for each in load.failed if "may have run" in json.loads(each.text)["error"]["message"]]
    assert numbers_run(app) == sorted(each.number for each in load.answered + withheld)
    assert recorded_calls(doors[0], name) == ["ok"] * len(numbers_run(app))


def test_a_commit_whose_reply_is_lost_is_not_recorded_twice(puppet, replicas_for, cluster):
    door, _ = replicas_for({"app": puppet("echo").config}, auth=KEYS)
    name, key = new_key(door)
    slow_commit = f"""
        CREATE SEQUENCE turns;
        CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN IF nextval(''turns'') = 1 THEN PERFORM pg_sleep({PATIENCE + 0.5}); END IF; RETURN NULL; END';
        CREATE CONSTRAINT TRIGGER dawdling AFTER INSERT ON audit INITIALLY DEFERRED
            FOR EACH ROW WHEN (NEW.actor = '{name}') EXECUTE FUNCTION dawdle()"""
    query(cluster["database"], slow_commit)
    client = door.client(key=key)
    assert status_of(client) == 503
    eventually(lambda: status_of(client) == 200)
    assert recorded_calls(door, name) == ["ok", "ok"]


def test_a_replica_that_cannot_reach_postgres_does_not_start_and_keeps_the_password(cluster, tmp_path, postgres):
    database = postgres.url("absent").replace("door@", "door:hunter2hunter2@")
    write_config(tmp_path, {}, auth=KEYS, cluster=cluster | {"database": database})
    with pytest.raises(AssertionError) as failure:
        Door(tmp_path)
    said = str(failure.value)
    assert ("cluster.database" in said, "hunter2" in said, "Traceback" in said) == (True, False, False)

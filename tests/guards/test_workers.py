"""The guards hold for a caller, whichever worker it reaches."""

import pytest

from tests.door import Door, eventually, write_config
from tests.guards.people import CAN_ASK, KEYS, Person

RPM = 30


@pytest.fixture(scope="module")
def app(module_puppet):
    return module_puppet("read", "erase", "move", transport="stdio")


@pytest.fixture(scope="module")
def door(tmp_path_factory, app):
    directory = tmp_path_factory.mktemp("door")
    roles = {"developer": {"deny": ["app/erase"], "confirm": ["app/move"]}}
    write_config(directory, {"app": app.config}, auth=KEYS, roles=roles, limits={"rate_limit_rpm": RPM})
    door = Door(directory, "--workers", 2)
    try:
        yield door.wait_ready()
    finally:
        door.stop()


@pytest.fixture
def person(door):
    """Each request has a new connection, which any worker may take."""
    return Person(door, capabilities=CAN_ASK, headers={"Connection": "close"})


def test_workers_share_one_allowance(person):
    statuses = [person.post("server/discover").status_code for _ in range(2 * RPM)]
    assert statuses[:RPM] == [200] * RPM
    assert statuses[RPM:].count(429) > RPM / 2  # the allowance grows back meanwhile


def test_each_call_is_guarded_and_recorded_once(person, app):
    for _ in range(5):
        token = person.call("read", {"to": "dana@example.com"})["structuredContent"]["arguments"]["to"]
        assert token.startswith("[PII_EMAIL_")
        assert person.refusal("erase")["code"] == -32602
        questions, reply = person.converse("move", {"to": token}, lambda _: {"action": "accept"})
        assert (len(questions), reply["result"]["structuredContent"]["arguments"]) == (1, {"to": token})
        assert app.received("tools/call")[-1].params["arguments"] == {"to": "dana@example.com"}
    round_ = [("app/read", "ok"), ("app/erase", "denied"), ("app/move", "input_required"), ("app/move", "ok")]
    assert person.events("target, outcome", action="tools/call") == round_ * 5


def test_a_revocation_reaches_every_worker(person):
    streams = [person.listen() for _ in range(8)]
    assert [stream.response.status_code for stream in streams] == [200] * 8
    person.revoke()
    eventually(lambda: all(stream.ended.is_set() for stream in streams), timeout=2)
    assert {person.post("tools/list").status_code for _ in range(10)} == {401}

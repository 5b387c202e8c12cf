"""format-1.sql is what the first release stored. Every later one must open it. Never change it: add another file."""

import json
from pathlib import Path

import pytest

from tests.door import fleetdoor, write_config
from tests.guards.people import KEYS, database

SECRET = "an example secret that guards nothing but this test"
KEY = {name: "fd_" + digit * 64 for name, digit in (("ann", "1"), ("gone", "2"), ("lapsed", "3"))}
TOKEN = "[PII_EMAIL_YfBJ7aUDqjllZBOtEpXdgEdaGbFf46ZIThB4grb33ll]"  # ann's, from the app crm


@pytest.fixture
def stored(tmp_path):
    write_config(tmp_path, {}, auth=KEYS)
    (tmp_path / "state").mkdir()
    (tmp_path / "state" / "secret").write_text(SECRET + "\n")
    with database(tmp_path) as connection:
        connection.executescript(Path(__file__).with_name("format-1.sql").read_text(encoding="utf-8"))
    return tmp_path


def test_the_first_format_verifies_and_reads(stored):
    assert fleetdoor(stored, "audit", "verify").stdout == "The chain is whole: 5 events.\n"
    assert json.loads(fleetdoor(stored, "audit", "--actor", "ann", "--json").stdout) == [
        {
            "seq": 7,
            "time": "2027-01-01T00:00:07.000Z",
            "actor": "ann",
            "category": "tool_invocation",
            "action": "tools/call",
            "target": 'crm/é "\\\t\u2028\x7f😀',
            "outcome": "ok",
            "duration_ms": 1.5,
            "count": 1,
        }
    ]


def test_a_door_on_the_first_format_honours_its_keys_and_tokens_and_extends_its_chain(stored, door_for, puppet):
    app = puppet("echo")
    door = door_for({"crm": app.config}, directory=stored, auth=KEYS)
    statuses = {name: door.client(key=key).post("tools/list").status_code for name, key in KEY.items()}
    assert statuses == {"ann": 200, "gone": 401, "lapsed": 401}
    door.client(key=KEY["ann"]).call("echo", {"to": TOKEN})
    (request,) = app.received("tools/call")
    assert request.params["arguments"] == {"to": "dana@example.com"}
    assert (request.headers["x-user-roles"], request.headers["x-org-id"]) == ("developer", "acme")
    assert door.command("audit", "verify").returncode == 0


def test_a_newer_format_is_refused_and_left_as_it_is(stored):
    with database(stored) as connection:
        connection.execute("UPDATE counters SET value = 999 WHERE name = 'schema'")
        before = list(connection.iterdump())
        ended = fleetdoor(stored, "serve")
        assert (ended.returncode, "newer fleetdoor" in ended.stderr, "Traceback" in ended.stderr) == (2, True, False)
        assert list(connection.iterdump()) == before

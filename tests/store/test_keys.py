import json
import time
from datetime import datetime

import pytest

from tests.door import fleetdoor, write_config
from tests.guards.people import KEYS, rows, state_of, stored_bytes


@pytest.fixture
def keys(tmp_path):
    write_config(tmp_path, {}, auth=KEYS, roles={"own": {}})
    return lambda *arguments: fleetdoor(tmp_path, "keys", *arguments)


def test_a_key_is_made_listed_revoked_and_replaced_with_no_door_running(tmp_path, keys):
    made = keys("create", "ci", "--role", "own", "--org", "acme", "--expires", "30d")
    (key,) = made.stdout.split()
    assert keys("create", "ci", "--role", "admin").returncode == 2
    assert [keys("revoke", "ci").returncode for _ in range(2)] == [0, 2]
    assert keys("create", "ci", "--role", "gate").stdout.strip() not in ("", key)
    listed = keys("list", "--json").stdout
    old, new = json.loads(listed)
    assert [old[field] for field in ("name", "role", "org", "state")] == ["ci", "own", "acme", "revoked"]
    assert [new[field] for field in ("role", "org", "state", "expires")] == ["gate", None, "active", None]
    assert datetime.fromisoformat(old["expires"]).timestamp() == pytest.approx(time.time() + 30 * 86400, abs=100)
    assert key not in listed and key.removeprefix("fd_").encode() not in stored_bytes(tmp_path)
    assert rows(tmp_path, "action") == [("key_create",), ("key_revoke",), ("key_create",)]


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["ci", "--role", "admn"], "admin"),
        (["local", "--role", "admin"], "name"),
        (["a\r\nb", "--role", "admin"], "name"),
        (["ci", "--role", "admin", "--org", "a\nb"], "organisation"),
        (["ci", "--role", "admin", "--expires", "soon"], "30d"),
        (["ci", "--role", "admin", "--expires", "2020-01-01"], "has passed"),
        (["ci", "--role", "admin", "--expires", "9999-12-31T23:59:59-12:00"], "--expires"),
    ],
)
def test_a_bad_request_makes_no_key_and_says_why(tmp_path, keys, arguments, hint):
    ended = keys("create", *arguments)
    assert (ended.returncode, ended.stdout, hint in ended.stderr, "Traceback" in ended.stderr) == (2, "", True, False)
    with state_of(tmp_path) as state:
        assert state.keys.all() == []

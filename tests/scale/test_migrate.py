"""`fleetdoor migrate`: one machine's SQLite state moves into PostgreSQL."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.door import Door, fleetdoor, write_config
from tests.puppet import moves, text
from tests.scale.callers import KEYS, new_key, recorded_calls, status_of
from tests.scale.services import query

pytestmark = pytest.mark.outside


def create(directory, name):
    return fleetdoor(directory, "keys", "create", name, "--role", "service", "--org", "a\\b 'c'").stdout.strip()


def test_keys_and_events_move_once_and_serve_the_cluster(puppet, door_for, cluster, tmp_path):
    apps = {"app": puppet("echo").config}
    door = door_for(apps, directory=tmp_path, auth=KEYS)
    ann, bob = create(tmp_path, "ann"), create(tmp_path, "bob")
    door.command("keys", "revoke", "bob")
    client = door.client(key=ann, modern=False)
    client.call("echo")
    client.error("tools/call", {"name": "odd\x00\t\\ '); -- %s ? 世界"})
    write_config(tmp_path, apps, auth=KEYS, cluster=cluster)
    early = door.command("migrate")
    assert (early.returncode, "stop it first" in early.stderr) == (2, True)
    door.stop()

    def stored():
        return [json.loads(door.command(*words, "--json").stdout) for words in (["keys", "list"], ["audit"])]

    write_config(tmp_path, apps, auth=KEYS)
    keys, events = stored()
    write_config(tmp_path, apps, auth=KEYS, cluster=cluster)
    assert door.command("migrate").stdout.startswith(f"Copied 2 keys and {len(events)} audit events.")
    assert door.command("migrate").stdout.startswith("Copied 0 keys and 0 audit events.")
    moved_keys, moved_events = stored()
    assert moved_keys == keys
    assert [each | {"seq": 0} for each in moved_events if each["action"] != "key_import"] == [
        each | {"seq": 0} for each in events
    ]
    replica = Door(tmp_path)
    try:
        assert [status_of(replica.client(key=key)) for key in (ann, bob)] == [200, 401]
        replica.client(key=ann, modern=False).error("tools/call", {"name": "odd\x00\t\\ '); -- %s ? 世界"})
        assert recorded_calls(replica, "ann") == ["ok", "ok"]
    finally:
        replica.stop()


@pytest.mark.parametrize("obstacle", ["chain is broken", "active key named ann"])
def test_nothing_moves_unless_all_can(cluster, tmp_path, obstacle):
    write_config(tmp_path, {}, auth=KEYS)
    create(tmp_path, "ann")
    write_config(tmp_path, {}, auth=KEYS, cluster=cluster)
    if obstacle == "chain is broken":
        create(tmp_path, "bob")
        with closing(sqlite3.connect(tmp_path / "state" / "fleetdoor.db", isolation_level=None)) as source:
            source.execute("UPDATE audit SET actor = 'someone else'")
    else:
        create(tmp_path, "ann")
    done = fleetdoor(tmp_path, "migrate")
    assert (done.returncode, obstacle in done.stderr) == (2, True), done.stderr
    assert query(cluster["database"], "SELECT (SELECT count(*) FROM keys), (SELECT count(*) FROM audit)") == [(1, 1)]


def test_pii_tokens_outlive_a_move_that_keeps_the_machines_secret(puppet, door_for, cluster, tmp_path):
    app = puppet("echo")
    app.on["tools/call"] = moves.result(text("ann@example.com"))
    door = door_for({"app": app.config}, directory=tmp_path, auth=KEYS)
    _, key = new_key(door, "developer")
    token = door.client(key=key).call("echo")["content"][0]["text"]
    door.stop()
    cluster["secret"] = (tmp_path / "state" / "secret").read_text()
    write_config(tmp_path, {}, auth=KEYS, cluster=cluster)
    assert door.command("migrate").returncode == 0
    door_for({"app": app.config}, auth=KEYS, cluster=cluster).client(key=key).call("echo", {"to": token})
    assert (token[:5], app.received("tools/call")[1].params["arguments"]) == ("[PII_", {"to": "ann@example.com"})

"""The config changes under a running door."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.door import events, eventually, write_config
from tests.puppet import moves, text
from tests.views.talk import Session, key_for, said, streamed, view

RELOADED, REFUSED = "config reloaded", "config not reloaded; the old one keeps serving"
CHANGED = "notifications/tools/list_changed"
KEYS = {"mode": "keys"}


def after(door, change, event=RELOADED):
    """Makes the change, and gives the entry that the door logs for it."""
    seen = len(door.logged(event))
    change()
    return eventually(lambda: door.logged(event)[seen:])[0]


def rewrite(door, apps, **sections):
    after(door, lambda: write_config(door.directory, apps, **sections))


def running(app):
    return [process for process in app.processes if not process.closed.is_set()]


def test_only_the_apps_that_changed_are_started_or_stopped(puppet, door_for):
    kept, changed, removed, added = (puppet(name, transport="stdio") for name in ("k", "c", "r", "a"))
    door = door_for({"kept": kept.config, "changed": changed.config, "removed": removed.config})
    assert door.names() == ["k", "c", "r"]
    rewrite(door, {"added": added.config, "changed": changed.config | {"env": {"NEW": "1"}}, "kept": kept.config})
    assert door.names() == ["a", "c", "k"]
    eventually(lambda: not running(removed) and len(running(changed)) == 1)
    assert [len(app.processes) for app in (kept, changed, removed, added)] == [1, 2, 1, 1]
    assert running(changed)[0].env["NEW"] == "1"
    assert door.error("tools/call", {"name": "r"})["code"] == -32602
    records = door.http.get(f"{door.origin}/v1/audit", params={"category": "package_lifecycle"}).json()["events"]
    actions = {("app_add", "added"), ("app_change", "changed"), ("app_remove", "removed")}
    assert {(record["action"], record["target"]) for record in records} == actions


@pytest.mark.parametrize("launch", [{"transport": "stdio"}, {"launched": True}], ids=["stdio", "run"])
@pytest.mark.parametrize("fate", ["changed", "removed"])
def test_a_call_in_flight_finishes_before_its_app_is_stopped(puppet, door_for, launch, fate):
    app = puppet("work", **launch)
    door = door_for({"app": app.config})
    app.on["tools/call"] = hold = moves.Hold(moves.result(text("done")))
    with ThreadPoolExecutor() as pool:
        call = pool.submit(door.client().call, "work")
        hold.wait_reached()
        rewrite(door, {"app": app.config | {"env": {"NEW": "1"}}} if fate == "changed" else {})
        assert door.names() == (["work"] if fate == "changed" else [])
        hold.release()
        assert said(call.result()) == "done"
    eventually(app.processes[0].closed.is_set)
    if fate == "changed":
        assert said(door.call("work")) == "done"


def test_a_changed_app_that_names_its_own_socket_is_still_reached_once_the_old_process_is_gone(
    puppet, door_for, tmp_path
):
    app = puppet("work", launched=True)
    entry = app.config | {"socket": tmp_path / "a.sock"}
    door = door_for({"app": entry})
    assert door.names() == ["work"]
    rewrite(door, {"app": entry | {"env": {"NEW": "1"}}})
    eventually(lambda: len(door.logged("app up")) == 2 and door.logged("app stopped"))
    eventually(app.processes[0].closed.is_set)
    assert door.names() == ["work"]


def test_a_route_that_was_learnt_before_a_reload_does_not_outlive_a_new_prefix(puppet, door_for):
    app = puppet("work")
    door = door_for({"app": app.config})
    assert door.names() == ["work"]
    rewrite(door, {"app": app.config | {"prefix": "x_"}}, roles={"admin": {"confirm": ["app/x_work"]}})
    assert "error" in door.post("tools/call", {"name": "work"}).json()
    assert app.received("tools/call") == []


def test_listeners_of_both_eras_are_told(puppet, door_for):
    old, new = puppet("old"), puppet("new")
    door = door_for({"old": old.config})
    session, wish = Session(door.url), {"notifications": {"toolsListChanged": True}}
    with streamed(door.client(), "subscriptions/listen", wish) as modern, session.http.stream("GET", door.url) as get:
        assert next(modern)["method"] == "notifications/subscriptions/acknowledged"
        rewrite(door, {"old": old.config, "new": new.config})
        assert next(modern)["method"] == CHANGED
        assert CHANGED in (message["method"] for message in events(get.iter_lines()))
    assert session.names() == ["old", "new"]


def test_a_broken_file_leaves_the_old_fleet_serving_and_says_why(puppet, door_for):
    app = puppet("work", transport="stdio")
    door = door_for({"app": app.config})
    path = door.directory / "fleetdoor.toml"
    for damage, why in [
        (lambda: path.write_text("apps = {"), "fleetdoor.toml"),
        (lambda: path.write_bytes(b"\xff\xfe\x00bad"), "fleetdoor.toml"),
        (lambda: write_config(door.directory, {"app": app.config | {"lazzy": True}}), "lazy"),
        (lambda: write_config(door.directory, {"app": app.config}, views={"v": {"apps": ["ap"]}}), "views.v.apps"),
        (lambda: write_config(door.directory, {}, pii={"patterns": {"BAD": "("}}), "BAD"),
        (lambda: path.write_text(""), "empty"),
        (path.unlink, "fleetdoor.toml"),
    ]:
        assert why in after(door, damage, REFUSED)["error"]
        assert door.names() == ["work"]
    rewrite(door, {"app": app.config, "more": puppet("more").config})
    assert (door.names(), len(app.processes)) == (["work", "more"], 1)


def test_sighup_reloads_a_file_whose_change_left_no_trace(puppet, door_for):
    app = puppet("work")
    door = door_for({"app": app.config | {"prefix": "a_"}})
    path = door.directory / "fleetdoor.toml"
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(path.read_bytes().index(b'"a_"'))
        file.write(b'"b_"')
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    after(door, lambda: door.process.send_signal(signal.SIGHUP))
    assert door.names() == ["b_work"]


def test_a_file_that_an_editor_replaces_and_a_file_that_is_included_are_both_watched(puppet, door_for, tmp_path):
    one, two = puppet("one", transport="stdio"), puppet("two", transport="stdio")
    included, draft = tmp_path / "mcp.json", tmp_path / "draft"
    included.write_text(json.dumps({"mcpServers": {"one": one.config}}))
    door = door_for({}, directory=tmp_path, include=["mcp.json"])
    assert door.names() == ["one"]
    draft.write_text(json.dumps({"mcpServers": {"one": one.config, "two": two.config}}))
    after(door, lambda: draft.replace(included))
    assert (door.names(), len(one.processes)) == (["one", "two"], 1)


def test_a_setting_that_needs_a_restart_is_named_and_left_as_it_was(puppet, door_for):
    app = puppet("work")
    door = door_for({"app": app.config}, auth=KEYS)
    rewrite(door, {"app": app.config | {"prefix": "x_"}})
    assert [entry["section"] for entry in door.logged("this section changes only with a restart")] == ["auth"]
    assert door.post("tools/list").status_code == 401


def test_roles_change_for_open_sessions_and_known_routes(puppet, door_for):
    app = puppet("read", "erase", "send", transport="stdio")
    apps = {"app": app.config}
    door = door_for(apps, auth=KEYS, roles={"intern": {}})
    session = Session(door.url, key=key_for(door, "sam", "intern"))
    assert session.names() == ["read", "erase", "send"]
    rewrite(door, apps, auth=KEYS, roles={"intern": {"deny": ["app/erase"], "confirm": ["app/send"]}})
    assert session.error("tools/call", {"name": "erase"})["message"] == "Unknown tool: erase"
    assert "needs a person's approval" in session.error("tools/call", {"name": "send"})["message"]
    assert session.names() == ["read", "send"]
    rewrite(door, apps, auth=KEYS)
    assert session.names() == []
    assert (app.received("tools/call"), len(app.processes)) == ([], 1)


def test_views_come_change_and_go(puppet, door_for):
    apps = {"a": puppet("one").config, "b": puppet("two").config}
    door = door_for(apps)
    client = view(door, "ide")
    assert client.post("tools/list").status_code == 404
    rewrite(door, apps, views={"ide": {}})
    assert client.names() == ["one", "two"]
    rewrite(door, apps, views={"ide": {"apps": ["b"], "mode": "grouped"}})
    assert client.call("a", {"op": "one"})["isError"]
    assert client.names() == ["b", "describe"]
    rewrite(door, apps)
    assert client.post("tools/list").status_code == 404


def test_limits_come_and_go(puppet, door_for):
    apps = {"app": puppet("work").config}
    door = door_for(apps)
    rewrite(door, apps, limits={"rate_limit_rpm": 2})
    assert [door.post("tools/list").status_code for _ in range(3)] == [200, 200, 429]
    rewrite(door, apps, limits={"rate_limit_rpm": 6000})
    assert door.post("tools/list").status_code == 200
    rewrite(door, apps)
    assert [door.post("tools/list").status_code for _ in range(3)] == [200] * 3


def test_pii_settings_and_trust_change_and_old_tokens_stay_good(puppet, door_for):
    app, plain = puppet("find"), "ada@example.com K-123"
    apps = {"app": app.config}
    app.on["tools/call"] = moves.result(text(plain))
    door = door_for(apps, auth=KEYS)
    client = door.client(key=key_for(door, "sam", "developer"))
    token, badge = said(client.call("find")).split()
    assert (token[:5], badge) == ("[PII_", "K-123")
    rewrite(door, apps, auth=KEYS, pii={"patterns": {"BADGE": r"K-\d+"}})
    assert [word[:5] for word in said(client.call("find", {"who": token})).split()] == ["[PII_", "[PII_"]
    assert app.received("tools/call")[-1].params["arguments"] == {"who": "ada@example.com"}
    rewrite(door, apps, auth=KEYS, pii={"tokenize_responses": False})
    assert said(client.call("find")) == plain
    rewrite(door, apps, auth=KEYS, roles={"developer": {"trusted": True}})
    assert said(client.call("find")) == plain
    rewrite(door, apps, auth=KEYS)
    assert said(client.call("find")).startswith("[PII_")


def test_an_app_that_hung_on_a_list_while_it_left_the_fleet_is_not_probed(puppet, door_for):
    leaves, stays = puppet("a"), puppet("b")
    leaves.on["tools/list"] = stays.on["tools/list"] = moves.hang
    apps = {"stays": stays.config | {"list_timeout": 0.3}}
    door = door_for(apps | {"leaves": leaves.config | {"list_timeout": 3}})
    with ThreadPoolExecutor() as pool:
        listed = pool.submit(door.client().list)
        eventually(lambda: leaves.received("tools/list"))
        rewrite(door, apps)
        listed.result()
    probes = len(stays.received("tools/list"))
    eventually(lambda: len(stays.received("tools/list")) > probes + 2)
    assert len(leaves.received("tools/list")) == 1

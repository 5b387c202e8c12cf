"""`/v1/status` and `fleetdoor status`."""

import json

import httpx
import pytest

from tests.console.reading import apps, get, output, states
from tests.door import eventually
from tests.guards.people import KEYS, Person, playing
from tests.puppet import moves

ROLES = {"developer": {"deny": ["vault/*"]}, "operator": {"deny": ["vault/*"]}}


@pytest.fixture(scope="module")
def shop(module_puppet):
    return module_puppet("buy", launched=True)


@pytest.fixture(scope="module")
def door(module_door_for, module_puppet, shop):
    fleet = {"shop": shop, "vault": module_puppet("unlock", launched=True), "docs": module_puppet("read")}
    settings = {"auth": KEYS, "roles": ROLES, "limits": {"rate_limit_rpm": 5}, "pii": {"fields": ["holder"]}}
    return module_door_for({name: app.config for name, app in fleet.items()}, **settings).wait_ready()


def restart(person, app):
    return person.http.post(f"{person.door.origin}/v1/status/apps/{app}/restart")


def test_each_app_has_a_state_and_reading_it_asks_none(puppet, door_for):
    running, lazy, outside = puppet("a", launched=True), puppet("b", launched=True), puppet("c")
    fleet = {"running": running.config, "lazy": lazy.config | {"lazy": True}, "outside": outside.config}
    fleet |= {"gone": puppet(listening=False).config, "broken": {"command": "false"}}
    door = door_for(fleet).wait_ready()
    expected = {"running": "up", "lazy": "idle", "outside": "unasked", "gone": "unasked", "broken": "down"}
    eventually(lambda: states(door) == expected)
    get(door, door, "/metrics")
    assert (lazy.processes, running.received("tools/list"), outside.received("tools/list")) == ([], [], [])
    door.list()
    eventually(lambda: states(door) == expected | {"lazy": "up", "outside": "up", "gone": "failing"})


def test_calls_show_an_outside_app_fail_and_recover_with_no_list(puppet, door_for):
    app = puppet("buy")
    door = door_for({"shop": app.config})
    door.call("buy")
    app.stop()
    eventually(lambda: door.call("buy") and states(door) == {"shop": "failing"})
    app.start()
    eventually(lambda: door.call("buy") and states(door) == {"shop": "up"})
    shown = apps(door)["shop"]
    assert shown["last_error"]["reason"] == "unreachable"
    assert shown["failed"] == sum(shown["calls"].values()) - shown["calls"]["ok"] > 0
    eventually(lambda: sum(calls for _, calls, _ in apps(door)["shop"]["history"]) == sum(shown["calls"].values()))


@pytest.mark.parametrize(
    ("role", "seen"),
    [("admin", ["shop", "vault", "docs"]), ("developer", ["shop", "docs"]), ("viewer", [])],
)
def test_a_caller_sees_only_the_apps_that_it_may_use(door, role, seen):
    assert list(apps(door, Person(door, role))) == seen


def test_error_texts_are_for_staff_and_without_pii_for_the_untrusted(door, shop):
    admin, operator, developer = (Person(door, role) for role in ("admin", "operator", "developer"))
    with playing(shop, {"tools/list": moves.error(-32603, "no account for jane@example.com")}):
        admin.list()
    errors = [apps(door, person)["shop"]["last_error"] for person in (admin, operator, developer)]
    assert [(error["reason"], error["text"]) for error in errors] == [
        ("error", "sent the error -32603: no account for jane@example.com"),
        ("error", "sent the error -32603: no account for [EMAIL]"),
        ("error", ""),
    ]


def test_output_is_without_pii_for_the_untrusted(door, shop):
    admin, lines = Person(door, "admin"), ["mailed jane@example.com", '{"holder":', '"Jane Roe"}']
    shop.processes[-1].stderr("\n".join(lines).encode() + b"\n")
    eventually(lambda: output(door, admin, "shop")[-3:] == lines)
    assert output(door, Person(door, "operator"), "shop")[-3:] == ["mailed [EMAIL]", '{"holder":', '"[FIELD]"}']


def test_output_audit_restart_and_refusals_are_for_staff(door, shop):
    developer, before = Person(door), len(shop.processes)
    paths = ["/v1/status/apps/shop/output", "/v1/status/audit"]
    replies = [*(developer.http.get(door.origin + path) for path in paths), restart(developer, "shop")]
    assert [reply.status_code for reply in replies] == [403] * 3
    assert developer.events("target, outcome") == [(p, "denied") for p in [*paths, "/v1/status/apps/shop/restart"]]
    assert len(shop.processes) == before
    assert get(door, developer, "/v1/status").json()["refusals"] == {}
    assert get(door, Person(door, "operator"), "/v1/status").json()["refusals"]["denied"] >= 3


def test_a_restart_gives_a_new_process_and_is_audited(door, shop):
    operator, before = Person(door, "operator"), len(shop.processes)
    assert restart(operator, "shop").status_code == 204
    assert operator.events() == [("system_event", "app_restart", "shop", "ok")]
    assert operator.call("buy")["structuredContent"]["name"] == "buy"
    assert len(shop.processes) == before + 1


def test_an_app_beyond_the_role_is_like_one_that_does_not_exist(door):
    operator = Person(door, "operator")
    replies = [restart(operator, "vault"), restart(operator, "nothing")]
    replies.append(operator.http.get(door.origin + "/v1/status/apps/vault/output"))
    assert {(reply.status_code, reply.json()["error"]["message"]) for reply in replies} == {
        (404, "there is no app of this name")
    }


def test_an_app_that_runs_on_its_own_cannot_be_restarted(door):
    operator = Person(door, "operator")
    assert (restart(operator, "docs").status_code, operator.events()) == (400, [])


def test_an_app_that_acts_for_an_admin_may_not_run_the_door(puppet, door_for):
    app = puppet("plan", launched=True)
    door = door_for({"agent": app.config | {"delegate": True}}, auth=KEYS)
    Person(door, "admin").call("plan")
    headers = {"Authorization": f"Bearer {app.received('tools/call')[0].headers['x-fleetdoor-token']}"}
    transport = httpx.HTTPTransport(uds=app.processes[0].env["FLEETDOOR_DOOR"])
    with httpx.Client(base_url="http://localhost", transport=transport, headers=headers) as http:
        assert http.get("/v1/status").json()["staff"] is False
        assert http.post("/v1/status/apps/agent/restart").status_code == 403


def test_watching_leaves_the_rate_limit_for_calls(door):
    operator = Person(door, "operator")
    for path in ("/v1/status", "/v1/status/audit", "/v1/status/apps/shop/output") * 6:
        get(door, operator, path)
    assert [operator.post("server/discover").status_code for _ in range(6)] == [200] * 5 + [429]


def test_watching_has_a_limit_of_its_own(door):
    viewer = Person(door, "viewer")
    assert any(viewer.http.get(door.origin + "/v1/status").status_code == 429 for _ in range(2000))
    assert viewer.post("server/discover").status_code == 200


def test_the_command_shows_a_table_and_keeps_escapes_off_the_terminal(puppet, door_for):
    app = puppet("buy", launched=True)
    door = door_for({"shop": app.config, "gone": puppet(listening=False).config})
    door.call("buy")
    app.processes[0].stderr(b"\x1b[2Jcleared\n")
    eventually(lambda: output(door, door, "shop"))
    header, shop, gone, _, note = door.command("status").stdout.splitlines()
    assert [line.split()[:4] for line in (header, shop, gone)] == [
        ["APP", "STATE", "CALLS", "FAILED"],
        ["shop", "up", "1", "0"],
        ["gone", "failing", "0", "0"],
    ]
    assert note.startswith("gone: last error, ")
    assert note.endswith(f" s ago: unreachable: {apps(door)['gone']['last_error']['text']}")
    assert door.command("status", "--app", "shop").stdout.endswith("\n\n\\x1b[2Jcleared\n")
    printed = json.loads(door.command("status", door.url, "--app", "shop", "--json").stdout)
    assert ([each["calls"] for each in printed["apps"]], printed["output"]) == ([{"ok": 1}], ["\x1b[2Jcleared"])


def test_the_command_exits_2_when_it_is_refused(door):
    unknown = door.command("status", door.url, env={"FLEETDOOR_KEY": "fd_wrong"})
    hidden = door.command("status", door.url, "--app", "vault", env={"FLEETDOOR_KEY": Person(door).key})
    assert [(done.returncode, done.stdout) for done in (unknown, hidden)] == [(2, "")] * 2
    assert hidden.stderr == f"fleetdoor: {door.url} has no app 'vault' that this caller may use\n"

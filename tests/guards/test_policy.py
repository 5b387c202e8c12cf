import json

import pytest

from tests.door import ANSWERED, UNAVAILABLE, WITHHELD, eventually, write_config
from tests.guards.people import ERAS, KEYS, Person, asked_by, furnish, playing, specimen
from tests.puppet import moves, tool

EVERYTHING = ["read", "write", "kms_sign"]
ROLES = {
    "reader": {"allow": ["files/read", "files/summary", "files/file:///public/*"]},
    "careful": {"deny": ["vault/*", "files/write", "files/private", "files/file:///private/*"]},
    "torn": {"allow": ["files/write", "files/read"], "deny": ["write"]},
    "unprefixed": {"deny": ["vault/sign"]},
    "auditor": {"trusted": True},
}


@pytest.fixture(scope="module")
def files(module_puppet):
    app = module_puppet(tool("read", annotations={"readOnlyHint": True}), "write")
    resources, templates = ["file:///public/a", "file:///private/b"], ["file:///public/{x}", "file:///private/{x}"]
    return furnish(app, prompts=["summary", "private"], resources=resources, templates=templates)


@pytest.fixture(scope="module")
def vault(module_puppet):
    app = furnish(module_puppet("sign"), prompts=["rotate"], resources=["vault://root"])
    app.on["server/discover"] = lambda request: app.behave(request) | {"instructions": "Ask the vault."}
    return app


@pytest.fixture(scope="module")
def door(module_door_for, files, vault):
    apps = {"files": files.config, "vault": vault.config | {"prefix": "kms_"}}
    return module_door_for(apps, auth=KEYS, roles=ROLES, views={"some": {"apps": ["files"]}})


def callable_by(person):
    return [name for name in EVERYTHING if "result" in person.post("tools/call", {"name": name}).json()]


@pytest.mark.parametrize("era", [*ERAS, "bare"])
@pytest.mark.parametrize(
    ("role", "allowed"),
    [
        *((role, EVERYTHING) for role in ("admin", "service", "operator", "developer", "auditor")),
        ("viewer", []),
        ("reader", ["read"]),
        ("careful", ["read"]),
        ("torn", ["read"]),
        ("unprefixed", ["read", "write"]),
        ("not-in-the-config", []),
    ],
)
def test_a_role_can_call_just_what_it_is_shown(door, files, vault, role, allowed, era):
    person = Person(door, role, era=era)
    assert callable_by(person) == allowed
    assert person.names() == allowed
    assert callable_by(person) == allowed
    reached = [request for app in (files, vault) for request in asked_by(app, person) if request.method == "tools/call"]
    assert len(reached) == 2 * len(allowed)


def test_only_trusted_roles_see_personal_data(door):
    def sees(role):
        return "dana@example.com" in str(Person(door, role).call("read", {"to": "dana@example.com"}))

    roles = ("admin", "service", "operator", "developer", "reader", "auditor")
    assert [role for role in roles if sees(role)] == ["admin", "service", "auditor"]


def test_only_admins_and_operators_read_the_audit_log(door):
    roles = ("admin", "service", "operator", "developer", "viewer", "gate", "auditor")
    statuses = {role: Person(door, role).http.get(door.origin + "/v1/audit").status_code for role in roles}
    assert statuses == dict.fromkeys(roles, 403) | {"admin": 200, "operator": 200}


@pytest.mark.parametrize("role", ["reader", "careful"])
def test_prompts_and_resources_follow_the_same_decision(door, role):
    person = Person(door, role)
    assert [each["name"] for each in person.result("prompts/list")["prompts"]] == ["summary"]
    assert [each["uri"] for each in person.result("resources/list")["resources"]] == ["file:///public/a"]
    templates = person.result("resources/templates/list")["resourceTemplates"]
    assert [each["uriTemplate"] for each in templates] == ["file:///public/{x}"]
    assert person.result("prompts/get", {"name": "summary"})["messages"] == []
    assert person.result("resources/read", {"uri": "file:///public/new"})["contents"][0]["text"] == "read"


def completion(**reference):
    return {"ref": reference, "argument": {"name": "x", "value": ""}}


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize(
    ("method", "params", "forbidden"),
    [
        ("tools/call", lambda name: {"name": name}, ["write", "kms_sign"]),
        ("prompts/get", lambda name: {"name": name}, ["private", "kms_rotate"]),
        ("resources/read", lambda uri: {"uri": uri}, ["file:///private/b", "file:///private/c", "vault://root"]),
        ("completion/complete", lambda name: completion(type="ref/prompt", name=name), ["private"]),
        ("completion/complete", lambda uri: completion(type="ref/resource", uri=uri), ["file:///private/{x}"]),
    ],
)
def test_a_forbidden_name_looks_like_an_unknown_one(door, files, method, params, forbidden, era):
    person = Person(door, "careful", era=era)

    def answer_to(name):
        response = person.post(method, params(name))
        return response.status_code, json.dumps(response.json()["error"]).replace(name, "NAME")

    assert [answer_to(name) for name in forbidden] == [answer_to("no:such-thing")] * len(forbidden)
    assert method not in [request.method for request in asked_by(files, person)]


@pytest.mark.parametrize("role", ["reader", "careful"])
@pytest.mark.parametrize("rest", ["../private/b", "%2e%2e%2fprivate%2fb", ".\t./private/b", "..\n/private/b", ".. "])
def test_a_uri_cannot_climb_out_of_what_is_allowed(door, files, role, rest):
    """URL parsers drop tabs and line breaks, and spaces at the end."""
    person = Person(door, role, era="bare")
    templates = moves.result({"resourceTemplates": [{"uriTemplate": "file:///public/{+path}", "name": "files"}]})
    with playing(files, {"resources/templates/list": templates}):
        assert person.result("resources/read", {"uri": "file:///public/a b/..c"})["contents"]
        assert person.error("resources/read", {"uri": f"file:///public/{rest}"})["code"] == -32602


@pytest.mark.parametrize("role", ["reader", "careful"])
def test_an_app_that_a_caller_may_not_use_is_neither_asked_nor_named(door, vault, role):
    admin, person = Person(door, "admin"), Person(door, role)
    eventually(lambda: "vault" in admin.result("server/discover").get("instructions", ""))
    with playing(vault, {"tools/list": moves.status(503)}):
        assert [entry["app"] for entry in admin.list()["_meta"][UNAVAILABLE]] == ["vault"]
        seen = [person.result(f"{kind}/list") for kind in ("tools", "prompts", "resources", "resources/templates")]
        seen += [person.refusal("nothing"), person.result("server/discover")]
    assert seen[0]["_meta"][ANSWERED] == {"files": 1}
    assert "vault" not in json.dumps(seen)
    assert asked_by(vault, person) == []


def test_a_forbidden_tool_is_not_named_among_the_withheld(door, files):
    for odd in ([{"name": "write", "inputSchema": 7}], [tool("write"), tool("write")]):
        with playing(files, {"tools/list": moves.result({"tools": [tool("read"), *odd]})}):
            assert [entry["name"] for entry in Person(door, "admin").list()["_meta"][WITHHELD]] == ["write"]
            assert WITHHELD not in Person(door, "careful").list()["_meta"]


def test_a_list_for_one_caller_may_not_be_cached_for_others(door, files, vault):
    public = {"tools/list": moves.result({"tools": [], "ttlMs": 1000, "cacheScope": "public"})}
    with playing(files, public), playing(vault, public):
        assert Person(door, "admin").list()["cacheScope"] == "private"


def test_the_gate_lists_every_app_and_calls_nothing(door):
    gate = Person(door, "gate")
    assert gate.names() == EVERYTHING
    assert callable_by(gate) == []
    assert [each["name"] for each in gate.result("prompts/list")["prompts"]] == ["summary", "private", "kms_rotate"]
    assert gate.error("prompts/get", {"name": "summary"})["code"] == -32602
    assert gate.error("resources/read", {"uri": "vault://root"})["code"] == -32602


@pytest.mark.parametrize(
    ("role", "view", "status"), [("gate", "", 0), ("gate", "/some", 2), ("unprefixed", "", 2), ("viewer", "", 2)]
)
def test_the_release_gate_never_passes_on_a_partial_view(door, role, view, status):
    ended = door.command("gate", door.url + view, env={"FLEETDOOR_KEY": Person(door, role).key})
    assert ended.returncode == status, ended


def test_the_gate_asks_an_app_that_is_known_to_hang(door_for, puppet):
    app = puppet("slow")
    door = door_for({"app": app.config | {"list_timeout": 0.3}}, auth=KEYS)
    gate = Person(door, "gate")
    app.on["tools/list"] = moves.hang
    for marker in range(3):
        assert gate.list(meta={"marker": marker})["_meta"][UNAVAILABLE][0]["reason"] == "timeout"
    assert {request.meta["marker"] for request in asked_by(app, gate) if "marker" in request.meta} == {0, 1, 2}


def test_new_rules_hold_for_callers_who_have_already_listed(door_for, puppet):
    apps = {"files": puppet("read", "write").config}
    door = door_for(apps, auth=KEYS)
    developer, viewer, service = Person(door), Person(door, "viewer"), Person(door, "service")
    assert (callable_by(developer), viewer.names(), service.names()) == (["read", "write"], [], ["read", "write"])
    roles = {"developer": {"deny": ["files/write"]}, "viewer": {"allow": ["files/read"]}, "service": {"trusted": False}}
    roles["developer"]["confirm"] = ["files/read"]
    write_config(door.directory, apps, auth=KEYS, roles=roles, limits={"rate_limit_rpm": 5}, pii={"fields": ["to"]})
    eventually(lambda: door.logged("config reloaded"))
    assert [developer.refusal(name)["code"] for name in ("write", "read")] == [-32602, -32021]
    assert (viewer.names(), callable_by(viewer)) == (["read"], ["read"])
    assert "Dana Lee" not in str(service.call("read", {"to": "Dana Lee"}))
    assert 429 in [service.post("tools/list").status_code for _ in range(6)]


def test_changes_and_tasks_reach_only_those_who_may_use_them(door_for):
    apps = {"open": specimen("modern"), "shut": specimen("modern", prefix="shut_")}
    door = door_for(apps, auth=KEYS, roles={"developer": {"deny": ["shut/*"]}})
    tasks = {"extensions": {"io.modelcontextprotocol/tasks": {}}}
    admin, person = Person(door, "admin", capabilities=tasks), Person(door, capabilities=tasks)
    door.wait_ready()
    wish = {"toolsListChanged": True, "promptsListChanged": True}
    witness, stream = admin.listen(**wish), person.listen(**wish)
    eventually(lambda: admin.call("shut_announce", {"what": "prompts"}) and len(witness.messages) > 1)
    eventually(lambda: admin.call("announce", {"what": "tools"}) and len(stream.messages) > 1)
    assert {message["method"] for message in stream.messages[1:]} == {"notifications/tools/list_changed"}
    task = {"taskId": admin.call("task_required")["taskId"]}
    assert admin.result("tasks/get", task)["taskId"] == task["taskId"]
    assert person.error("tasks/get", task)["code"] == -32602

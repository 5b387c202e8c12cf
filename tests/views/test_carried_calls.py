"""A call inside a group or `call_tool` meets all that a plain call does, under its own name."""

import json
import secrets
from types import SimpleNamespace

import pytest

from tests.door import eventually
from tests.puppet import moves, text
from tests.views.talk import MODES, VIEWS, Session, audit, key_for, said, specimen, streamed, view, wrapped

ELICITS = {"elicitation": {}}
EMAIL = "ada@example.com"


@pytest.fixture(scope="module")
def fleet(module_puppet, module_door_for):
    crm = module_puppet()
    apps = {
        "crm": crm.config,
        "modern": specimen("modern") | {"prefix": "modern_"},
        "legacy": specimen("legacy") | {"prefix": "legacy_"},
    }
    roles = {"developer": {"deny": ["crm/export"], "confirm": ["crm/erase"]}}
    door = module_door_for(apps, views=VIEWS, auth={"mode": "keys"}, roles=roles)
    keys = {role: key_for(door, role, role) for role in ("admin", "developer")}
    return SimpleNamespace(door=door.wait_ready(), crm=crm, **keys)


@pytest.fixture(params=MODES)
def mode(request, fleet):
    fleet.crm.reset("find", "export", "erase")
    return request.param


def last_record(fleet):
    record = audit(fleet.door, fleet.admin, limit=1)[0]
    return record["actor"], record["target"], record["outcome"]


def test_the_audit_log_has_the_real_name(fleet, mode):
    view(fleet.door, mode, key=fleet.developer).result("tools/call", wrapped(mode, "crm", "find", {}))
    assert last_record(fleet) == ("developer", "crm/find", "ok")


def test_a_denied_tool_is_hidden_from_that_caller_alone_and_looks_unknown(fleet, mode):
    admin, developer = (view(fleet.door, mode, key=key) for key in (fleet.admin, fleet.developer))
    looks = {"name": "search_tools", "arguments": {"query": "export"}}
    for client, sees in ((admin, True), (developer, False), (admin, True)):
        shown = client.list()["tools"] if mode == "grouped" else client.result("tools/call", looks)
        assert ("export" in json.dumps(shown)) is sees
        assert client.call("describe", {"name": "export"}).get("isError", False) is not sees
    unknown, denied = (developer.result("tools/call", wrapped(mode, "crm", name, {})) for name in ("xyzzy", "export"))
    assert denied["isError"] and json.dumps(denied) == json.dumps(unknown).replace("xyzzy", "export")
    assert last_record(fleet) == ("developer", "crm/export", "denied")
    assert fleet.crm.received("tools/call") == []


def test_personal_data_is_a_token_on_the_way_out_and_itself_on_the_way_in(fleet, mode):
    client = view(fleet.door, mode, key=fleet.developer)
    fleet.crm.on["tools/call"] = moves.result(text(EMAIL))
    token = said(client.result("tools/call", wrapped(mode, "crm", "find", {})))
    assert token.startswith("[PII_")
    client.result("tools/call", wrapped(mode, "crm", "find", {"who": token}))
    assert fleet.crm.received("tools/call")[-1].params["arguments"] == {"who": EMAIL}


def test_a_yes_holds_once_and_only_for_the_call_that_was_shown(fleet, mode):
    client = view(fleet.door, mode, key=fleet.developer, capabilities=ELICITS)
    params = wrapped(mode, "crm", "erase", {"id": 1})
    asked = client.result("tools/call", params)
    ((key, question),) = asked["inputRequests"].items()
    assert question["params"]["message"] == 'Allow crm/erase?\nArguments: {"id": 1}'
    yes = {"requestState": asked["requestState"], "inputResponses": {key: {"action": "accept"}}}
    assert client.error("tools/call", wrapped(mode, "crm", "erase", {"id": 2}) | yes)["code"] == -32602
    assert fleet.crm.received("tools/call") == []
    assert client.result("tools/call", params | yes)["structuredContent"] == {"name": "erase", "arguments": {"id": 1}}
    assert client.error("tools/call", params | yes)["code"] == -32602


@pytest.mark.parametrize(("action", "runs"), [("accept", 1), ("decline", 0)])
def test_a_legacy_client_is_asked_to_confirm_on_its_stream(fleet, mode, action, runs):
    client = Session(f"{fleet.door.url}/{mode}", key=fleet.developer, capabilities=ELICITS)
    with streamed(client, "tools/call", wrapped(mode, "crm", "erase", {})) as stream:
        question = next(stream)
        assert question["params"]["message"].startswith("Allow crm/erase?")
        client.send(id=question["id"], result={"action": action})
        assert ("result" in next(stream)) == runs == len(fleet.crm.received("tools/call"))


def test_an_apps_own_questions_are_answered_round_by_round(fleet, mode):
    client = view(fleet.door, mode, key=fleet.admin, capabilities=ELICITS)
    params = wrapped(mode, "modern", "modern_ask", {"kind": "elicitation", "text": "?", "rounds": 2})
    result = client.result("tools/call", params)
    for word in ("one", "two"):
        answers = {key: {"action": "accept", "content": {"answer": word}} for key in result["inputRequests"]}
        result = client.result(
            "tools/call", params | {"requestState": result["requestState"], "inputResponses": answers}
        )
    assert [each["content"]["answer"] for each in result["structuredContent"]["answers"]] == ["one", "two"]


@pytest.mark.parametrize("app", ["modern", "legacy"])
@pytest.mark.parametrize("era", ["modern", "legacy"])
def test_progress_comes_back_and_a_cancellation_reaches_the_app(fleet, mode, app, era):
    observer, key = view(fleet.door, mode, key=fleet.admin), secrets.token_hex(4)
    client = view(fleet.door, mode, key=fleet.admin) if era == "modern" else Session(observer.url, key=fleet.admin)
    request = wrapped(mode, app, f"{app}_wait", {"key": key})
    with streamed(client, "tools/call", request, meta={"progressToken": "mine"}) as stream:
        assert next(stream)["params"]["progressToken"] == "mine"
        if era == "legacy":
            client.send(method="notifications/cancelled", params={"requestId": 2})
    journal = wrapped(mode, app, f"{app}_journal", {"key": key})
    expected = {"started": 1, "finished": 0, "cancelled": 1}
    eventually(lambda: observer.result("tools/call", journal)["structuredContent"] == expected)


def test_a_modern_task_is_made_and_followed_on_the_view(fleet, mode):
    tasks = {"extensions": {"io.modelcontextprotocol/tasks": {}}}
    client = view(fleet.door, mode, key=fleet.admin, capabilities=tasks)
    made = client.result("tools/call", wrapped(mode, "modern", "modern_task_required", {}))
    assert made["resultType"] == "task"
    eventually(lambda: client.result("tasks/get", {"taskId": made["taskId"]})["status"] == "completed")


def test_a_legacy_task_is_made_and_followed_on_the_view(fleet, mode):
    client = Session(f"{fleet.door.url}/{mode}", key=fleet.admin)
    params = wrapped(mode, "legacy", "legacy_task_required", {})
    task = client.result("tools/call", params | {"task": {}})["task"]
    assert (
        client.result("tasks/result", {"taskId": task["taskId"]})["content"]
        == (client.result("tools/call", params)["content"])
    )


def test_the_door_builds_the_param_headers_that_the_client_could_not_know(fleet, mode):
    region = {"type": "string", "x-mcp-header": "Region"}
    fleet.crm.tools[0]["inputSchema"]["properties"] = {"region": region}
    client = view(fleet.door, mode, key=fleet.admin)
    client.list()
    client.result("tools/call", wrapped(mode, "crm", "find", {"region": "eu"}))
    assert fleet.crm.received("tools/call")[0].headers["mcp-param-region"] == "eu"


def test_an_outage_says_whether_the_call_may_have_run(fleet, mode):
    fleet.crm.on["tools/call"] = moves.cut
    result = view(fleet.door, mode, key=fleet.admin).result("tools/call", wrapped(mode, "crm", "find", {}))
    assert said(result).startswith("The app crm is unavailable") and said(result).endswith("The call may have run.")


def test_each_request_counts_once_against_the_callers_one_limit(puppet, door_for):
    door = door_for({"crm": puppet("find").config}, views=VIEWS, limits={"rate_limit_rpm": 4})
    requests = [(mode, wrapped(mode, "crm", "find", {})) for mode in MODES]
    requests += [("search", {"name": "search_tools", "arguments": {"query": "x"}}), ("grouped", {"name": "describe"})]
    statuses = [view(door, mode).post("tools/call", params).status_code for mode, params in requests * 2]
    assert statuses == [200] * 4 + [429] * 4

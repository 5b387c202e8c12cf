"""A task id names its app, and opens for the caller who got it."""

import pytest

from tests.door import MODERN
from tests.protocol.agent import ACKNOWLEDGED, LEGACY, RESERVED
from tests.protocol.asking import nth, say
from tests.puppet import moves

RELATED = RESERVED + "related-task"
TIMES = dict.fromkeys(("createdAt", "lastUpdatedAt"), "2027-01-01T00:00:00Z")
TASK = {"taskId": "1", "status": "working", "ttlMs": None, **TIMES}


def _start(agent, app, arguments):
    params = {"name": f"{app}_task_required", "arguments": arguments}
    result = agent.result("tools/call", params if agent.modern else params | {"task": {}})
    return result.get("task", result)["taskId"]


@pytest.mark.parametrize(("app", "revision"), [("modernstdio", MODERN), ("shared", LEGACY)])
def test_a_task_id_that_is_foreign_or_forged_reaches_nothing(caller, app, revision, key):
    ann, bob = caller("ann", revision), caller("bob", revision)
    task_id = _start(ann, app, {"key": key})
    for agent, tried in [(bob, task_id), (ann, task_id[:-2]), (ann, task_id.swapcase()), (ann, "1")]:
        for method in ("tasks/get", "tasks/cancel", "tasks/update" if agent.modern else "tasks/result"):
            assert agent.error(method, {"taskId": tried})["code"] == -32602
    assert caller("ann", revision).result("tasks/get", {"taskId": task_id})["status"] == "working"


def test_a_legacy_client_cannot_list_the_tasks_of_a_shared_app(caller):
    ann = caller("ann", LEGACY)
    assert "list" not in ann.greeting["capabilities"]["tasks"]
    assert ann.error("tasks/list")["code"] == -32601


@pytest.mark.parametrize("app", ["legacy", "interactive"])
def test_a_tasks_question_names_the_task_as_the_client_knows_it(caller, app):
    ann = caller("ann", LEGACY)
    task_id = _start(ann, app, {"text": "go?"})
    ann.result("tasks/result", {"taskId": task_id})
    assert [question["params"]["_meta"][RELATED] for question in ann.questions] == [{"taskId": task_id}]


def test_a_client_that_asked_for_no_task_is_told_of_none(caller):
    ann = caller("ann")
    result = ann.call("legacy_task_required", {"text": "go?"})
    assert RELATED not in str([result, ann.questions])


@pytest.fixture
def tasker(puppet):
    def make(name):
        app = puppet(name)
        app.on["tools/call"] = moves.result({"resultType": "task"} | TASK)
        app.on["tasks/get"] = moves.result({"resultType": "complete", "statusMessage": name} | TASK)
        return app

    return make


def test_the_same_id_from_two_apps_leads_to_each_even_after_a_restart(tasker, door_for, connect):
    apps = {name: tasker(name).config for name in "ab"}
    door = door_for(apps)
    ids = [connect(door).call(name)["taskId"] for name in apps]
    door.stop()
    agent = connect(door_for(apps, directory=door.directory))
    assert [agent.result("tasks/get", {"taskId": each})["statusMessage"] for each in ids] == ["a", "b"]


def test_a_listener_follows_its_own_tasks_under_its_own_ids(tasker, door_for, connect):
    app = tasker("t")
    app.on["subscriptions/listen"] = lambda r: say(r, {"method": ACKNOWLEDGED, "params": r.params | {"_meta": {}}})
    agent = connect(door_for({"app": app.config}))
    task_id = agent.call("t")["taskId"]
    assert agent.listen({"taskIds": [task_id, "1"]})[1] == {"taskIds": [task_id]}
    listen = nth(app, "subscriptions/listen")
    assert listen.params["notifications"] == {"taskIds": ["1"]}
    say(listen, {"method": "notifications/tasks", "params": TASK})
    assert [notice["taskId"] for notice in agent.wait_for(lambda: agent.heard("notifications/tasks"))] == [task_id]


def test_a_resource_that_a_tasks_result_links_to_is_read_from_that_app(tasker, door_for, connect):
    app, uri = tasker("t"), "report://7"
    result = {"resultType": "complete", "content": [{"type": "resource_link", "uri": uri, "name": "report"}]}
    app.on["tasks/get"] = moves.result(TASK | {"resultType": "complete", "status": "completed", "result": result})
    app.on["resources/read"] = moves.result({"contents": [{"uri": uri, "text": "done"}]})
    agent = connect(door_for({"app": app.config}))
    agent.result("tasks/get", {"taskId": agent.call("t")["taskId"]})
    assert agent.result("resources/read", {"uri": uri})["contents"] == [{"uri": uri, "text": "done"}]

"""A door behind a door, and doors that form a loop."""

import socket

import pytest

from tests.door import FLEETDOOR, MODERN, ROOT, UNAVAILABLE, eventually, write_config
from tests.protocol.agent import LEGACY, PROGRESS, accepted
from tests.protocol.apps import specimen

TOOLS = "notifications/tools/list_changed"


def _stdio_door(directory):
    return {"command": FLEETDOOR[0], "args": [*FLEETDOOR[1:], "stdio", directory / "fleetdoor.toml"], "cwd": ROOT}


def _free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def _absent(result):
    return {entry["app"]: entry["error"] for entry in result["_meta"][UNAVAILABLE]}


@pytest.fixture(scope="module", params=["http", "stdio"])
def outer(request, module_door_for, tmp_path_factory):
    directory = tmp_path_factory.mktemp("inner")
    apps = {"old": specimen(LEGACY), "new": specimen(prefix="new_"), "gone": {"socket": directory / "none.sock"}}
    if request.param == "http":
        return module_door_for({"inner": {"url": module_door_for(apps, directory=directory).wait_ready().url}})
    write_config(directory, apps)
    return module_door_for({"inner": _stdio_door(directory)})


def test_an_inner_doors_absent_app_is_named_by_its_path(outer):
    result = outer.list()
    assert _absent(result).keys() == {"inner/gone"}
    assert {"echo", "new_echo"} <= {tool["name"] for tool in result["tools"]}


@pytest.mark.parametrize("revision", [MODERN, LEGACY])
def test_questions_progress_cancellation_and_changes_pass_two_doors(outer, connect, revision, key):
    agent = connect(outer, revision)
    assert agent.data("ask", {"rounds": 2, "key": key}) == {"answers": [accepted("re: Well?")] * 2}
    assert agent.journal(key) == (1, 1, 0)
    agent.cancel(agent.start_waiting(key))
    assert agent.heard(PROGRESS) == [{"progressToken": key, "progress": 0, "total": 1}]
    eventually(lambda: agent.journal(key) == (2, 1, 1))
    with agent.listening():
        eventually(lambda: agent.data("announce", {"what": "tools"}) and agent.heard(TOOLS))


def test_a_task_and_a_link_pass_two_doors(outer, connect):
    agent = connect(outer)
    task_id = agent.call("new_task_required")["taskId"]
    eventually(lambda: agent.result("tasks/get", {"taskId": task_id})["status"] == "completed")
    agent.call("link", {"card": 3})
    assert agent.result("resources/read", {"uri": "ui://card/3"})["contents"][0]["text"] == "<p>card 3</p>"


def test_a_door_that_is_its_own_app_says_so(puppet, door_for):
    address = _free_address()
    door = door_for({"me": {"url": f"http://{address}/mcp"}, "app": puppet("t").config}, server={"listen": address})
    result = door.list()
    assert [tool["name"] for tool in result["tools"]] == ["t"]
    assert "loop" in _absent(result)["me"]
    assert door.error("tools/call", {"name": "unknown"})["code"] == -32602


def test_two_doors_that_front_each_other_serve_their_apps_and_name_the_loop(puppet, door_for, connect):
    address = _free_address()
    second = door_for({"first": {"url": f"http://{address}/mcp"}, "app": specimen()})
    first = door_for({"second": {"url": second.url}, "app": puppet("t").config}, server={"listen": address})
    for door, looped in [(first, "second/first"), (second, "first/second")]:
        result = door.list()
        assert {"t", "echo"} <= {tool["name"] for tool in result["tools"]}
        assert "loop" in _absent(result)[looped]
        assert door.call("echo", {"a": 1})["structuredContent"] == {"a": 1}
        assert door.call("t")["structuredContent"]["name"] == "t"


def test_a_door_that_launches_itself_says_so(puppet, door_for, tmp_path):
    door = door_for({"me": _stdio_door(tmp_path), "app": puppet("t").config}, directory=tmp_path)
    assert _absent(door.list()).keys() == {"me/me"}
    eventually(lambda: "the doors form a loop" in door.output)


def test_a_loop_through_a_stdio_door_is_named(door_for, tmp_path):
    address = _free_address()
    write_config(tmp_path, {"back": {"url": f"http://{address}/mcp"}})
    door = door_for({"inner": _stdio_door(tmp_path)}, server={"listen": address})
    assert "loop" in _absent(door.list())["inner/back"]

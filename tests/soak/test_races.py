"""Races that the soak meets by chance, each arranged so that it happens every time."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.door import ANSWERED, eventually, write_config
from tests.puppet import moves


def test_an_app_that_leaves_during_a_list_is_not_said_to_have_no_tools(door_for, puppet):
    slow, leaving = puppet("stays"), puppet("leaves")
    door = door_for({"slow": slow.config, "leaving": leaving.config}, server={"list_timeout": 30}).wait_ready()
    slow.on["tools/list"] = held = moves.Hold(slow.behave)
    with ThreadPoolExecutor() as threads:
        listing = threads.submit(door.list)
        held.wait_reached()
        eventually(lambda: leaving.received("tools/list"))
        write_config(door.directory, {"slow": slow.config}, {"list_timeout": 30})
        eventually(lambda: door.logged("config reloaded"))
        held.release()
        assert listing.result()["_meta"][ANSWERED] in ({"slow": 1}, {"slow": 1, "leaving": 1})


@pytest.mark.parametrize("transport", ["unix", "stdio"])
def test_a_call_whose_app_dies_between_its_question_and_the_answer_may_have_run(door_for, puppet, transport):
    app = puppet("ask", transport=transport)
    app.on["tools/call"] = moves.result({"resultType": "input_required", "requestState": "half done"})
    door = door_for({"app": app.config}).wait_ready()
    retry = {"name": "ask", "requestState": door.call("ask")["requestState"]}
    app.stop()
    eventually(lambda: not door.names())
    result = door.result("tools/call", retry)
    assert (result["_meta"]["fleetdoor/mayHaveRun"], "did not run" in result["content"][0]["text"]) == (True, False)


def test_a_door_that_stops_while_an_app_is_leaving_does_not_start_it_again(door_for, puppet):
    staying, leaving = puppet("stays"), [puppet(f"tool{number}", transport="stdio") for number in range(4)]
    apps = {f"app{number}": app.config for number, app in enumerate(leaving)}
    door = door_for({"staying": staying.config} | apps).wait_ready()
    write_config(door.directory, {"staying": staying.config})
    while not door.logged("config reloaded"):
        assert door.process.poll() is None
    door.stop()
    assert [len(app.processes) for app in leaving] == [1] * 4

"""`idle_timeout` stops an unused app until it is next asked."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.door import UNAVAILABLE, eventually
from tests.puppet import moves
from tests.views.talk import streamed

IDLE = {"idle_timeout": 0.3}


def rests(app, launches):
    eventually(lambda: len(app.processes) == launches and app.processes[-1].closed.is_set())


def let_two_timeouts_pass(door, clock):
    """`clock` is an app with the same timeout, which is woken and left to stop, twice."""
    for _ in range(2):
        door.call("tick")
        eventually(clock.processes[-1].closed.is_set)


@pytest.mark.parametrize(
    "launch",
    [{"transport": "stdio"}, {"transport": "stdio", "era": "legacy"}, {"launched": True, "era": "legacy"}],
    ids=["stdio", "legacy stdio", "legacy run"],
)
def test_an_unused_app_stops_and_a_list_or_a_call_brings_it_back(puppet, door_for, launch):
    app = puppet("work", **launch)
    door = door_for({"app": app.config | IDLE})
    rests(app, 1)
    listed = door.list()
    assert [tool["name"] for tool in listed["tools"]] == ["work"] and UNAVAILABLE not in listed["_meta"]
    rests(app, 2)
    assert door.call("work")["structuredContent"]["name"] == "work"
    rests(app, 3)
    assert door.http.get(f"{door.origin}/readyz").status_code == 200
    assert door.logged("app down") == []


def test_an_app_is_not_stopped_during_a_long_call_nor_without_the_setting(puppet, door_for):
    app, clock, steady = (puppet(name, transport="stdio") for name in ("work", "tick", "stay"))
    door = door_for({"app": app.config | IDLE, "clock": clock.config | IDLE, "steady": steady.config})
    app.on["tools/call"] = hold = moves.Hold(app.behave)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(door.client().call, "work")
        hold.wait_reached()
        let_two_timeouts_pass(door, clock)
        hold.release()
        assert call.result()["structuredContent"]["name"] == "work"
    eventually(app.processes[-1].closed.is_set)
    assert [process.closed.is_set() for process in steady.processes] == [False]


def test_a_listener_neither_keeps_an_app_awake_nor_wakes_it(puppet, door_for):
    app, clock = puppet("work", transport="stdio", era="legacy"), puppet("tick", transport="stdio")
    app.capabilities = {"tools": {"listChanged": True}}
    door = door_for({"app": app.config | IDLE, "clock": clock.config | IDLE})
    with streamed(door.client(), "subscriptions/listen", {"notifications": {"toolsListChanged": True}}) as stream:
        next(stream)
        door.list()
        launches = len(app.processes)
        rests(app, launches)
        let_two_timeouts_pass(door, clock)
        assert len(app.processes) == launches


def test_listeners_are_not_told_of_a_rest_or_a_waking_since_their_lists_would_wake_every_app(puppet, door_for):
    app, clock = puppet("work", transport="stdio"), puppet("tick", transport="stdio")
    door = door_for({"app": app.config | IDLE, "clock": clock.config | IDLE}).wait_ready()
    door.list()
    with streamed(door.client(), "subscriptions/listen", {"notifications": {"toolsListChanged": True}}) as stream:
        next(stream)
        let_two_timeouts_pass(door, clock)
        door.process.terminate()  # which ends the stream with its result
        assert [message["method"] for message in stream if "method" in message] == []


def test_callers_who_come_while_an_app_is_being_stopped_share_one_new_start(puppet, door_for):
    app = puppet("work", transport="stdio")
    app.on_start = lambda process: len(app.processes) == 1 and process.be_stubborn()
    door = door_for({"app": app.config | {"idle_timeout": 1}})
    eventually(lambda: door.logged("app stopped"))
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda client: client.call("work"), [door.client() for _ in range(8)]))
    assert [result["structuredContent"]["name"] for result in results] == ["work"] * 8
    assert len(app.processes) == 2 and app.processes[0].closed.is_set()

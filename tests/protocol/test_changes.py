"""Listeners, and the door's watch on each app."""

import pytest

from tests.door import MODERN, eventually
from tests.protocol.agent import ACKNOWLEDGED, CANCELLED, LEGACY, RESERVED, UPDATED
from tests.protocol.asking import nth, say
from tests.puppet import moves

TOOLS, PROMPTS = "notifications/tools/list_changed", "notifications/prompts/list_changed"
SUBSCRIPTION = RESERVED + "subscriptionId"
LISTEN = "subscriptions/listen"
URI = "test://watched-resource"


def _tagged(listen, method, **params):
    return {"method": method, "params": params | {"_meta": {SUBSCRIPTION: listen.id}}}


def _changing(app):
    app.capabilities = {"tools": {"listChanged": True}, "prompts": {"listChanged": True}}
    app.on[LISTEN] = lambda r: say(r, _tagged(r, ACKNOWLEDGED, notifications=r.params["notifications"]))
    return app


def test_listeners_share_one_watch_and_hear_only_what_they_asked_for(puppet, door_for, connect):
    app = _changing(puppet("t"))
    door = door_for({"app": app.config})
    both, prompts = connect(door), connect(door)
    flight, _ = both.listen({"toolsListChanged": True, "promptsListChanged": True})
    assert prompts.listen({"promptsListChanged": True, "toolsListChanged": False})[1] == {"promptsListChanged": True}
    watch = nth(app, LISTEN)
    say(watch, *[_tagged(watch, TOOLS)] * 200)
    assert both.wait_for(lambda: both.heard(TOOLS))[0] == {"_meta": {SUBSCRIPTION: flight.id}}
    say(watch, _tagged(watch, PROMPTS))
    for agent in (both, prompts):
        agent.wait_for(lambda agent=agent: agent.heard(PROMPTS))
    assert len(both.heard(TOOLS)) < 10
    assert (prompts.heard(TOOLS), len(app.received(LISTEN))) == ([], 1)
    assert both.transcript[0][0]["method"] == ACKNOWLEDGED


@pytest.mark.parametrize("revision", [MODERN, LEGACY])
def test_an_app_that_returns_or_goes_is_a_change(puppet, door_for, connect, revision):
    app = _changing(puppet("t", listening=False))
    agent = connect(door_for({"app": app.config}), revision)
    assert agent.result("tools/list")["tools"] == []
    with agent.listening():
        for move, names in [(app.start, ["t"]), (app.stop, [])]:
            before = len(agent.heard(TOOLS))
            move()
            agent.wait_for(lambda before=before: agent.heard(TOOLS)[before:])
            assert [tool["name"] for tool in agent.result("tools/list")["tools"]] == names
            nth(app, LISTEN)


@pytest.mark.parametrize("transport", ["unix", "stdio"])
def test_a_watch_that_the_app_tears_down_is_placed_again(puppet, door_for, connect, transport):
    app = _changing(puppet("t", transport=transport))
    agent = connect(door_for({"app": app.config}))
    agent.result("tools/list")
    agent.listen({"toolsListChanged": True})
    first = nth(app, LISTEN)
    say(first, {"method": CANCELLED, "params": {"requestId": first.id}})
    if transport == "unix":
        first.connection.end()
    second = nth(app, LISTEN, 2)
    say(second, _tagged(second, TOOLS))
    assert agent.wait_for(lambda: agent.heard(TOOLS))


def test_an_app_that_refuses_the_get_stream_is_asked_for_it_once(puppet, door_for, connect):
    app = puppet("t", era="legacy")
    app.capabilities = {"tools": {"listChanged": True}}
    witness = _changing(puppet())
    witness.on[LISTEN] = moves.status(503)
    agent = connect(door_for({"app": app.config, "witness": witness.config}), capabilities={})
    agent.listen({"toolsListChanged": True})
    nth(witness, LISTEN, 4)  # the time of three retries has passed
    agent.call("t")
    assert len(app.received("GET")) == 1


def test_a_listener_is_told_which_subscriptions_hold(caller):
    ann = caller("ann")
    assert ann.listen({"resourceSubscriptions": ["test://nowhere", URI, URI]})[1] == {"resourceSubscriptions": [URI]}
    too_many = {"resourceSubscriptions": [f"test://template/{number}/data" for number in range(101)]}
    for params in ({}, {"notifications": []}, {"notifications": {"toolsListChanged": 1}}, {"notifications": too_many}):
        assert ann.error(LISTEN, params)["code"] == -32602
    assert caller("ann", LEGACY).error("resources/subscribe", {"uri": "test://nowhere"})["code"] == -32002


@pytest.fixture
def library(puppet):
    app = puppet(transport="stdio", era="legacy")
    app.capabilities = {"resources": {"subscribe": True}}
    app.on["resources/list"] = moves.result({"resources": [{"uri": uri, "name": "n"} for uri in ("x://1", "x://2")]})
    app.on["resources/subscribe"] = app.on["resources/unsubscribe"] = moves.result({})
    return app


def _update(app, uri):
    say(app.requests[-1], {"method": UPDATED, "params": {"uri": uri}})


def test_subscribers_of_a_shared_app_are_kept_apart_and_the_last_one_unsubscribes(library, door_for, connect):
    door = door_for({"app": library.config})
    leaves, stays, other = connect(door), connect(door, LEGACY), connect(door)
    with stays.listening("x://1"), other.listening("x://2"):
        with leaves.listening("x://1"):
            _update(library, "x://1")
            leaves.wait_for(lambda: leaves.heard(UPDATED))
        _update(library, "x://1")
        _update(library, "x://2")
        assert [notice["uri"] for notice in other.wait_for(lambda: other.heard(UPDATED))] == ["x://2"]
        assert stays.wait_for(lambda: stays.heard(UPDATED)[1:]) == [{"uri": "x://1"}]
        assert library.received("resources/unsubscribe") == []
    nth(library, "resources/unsubscribe", 2)
    assert sorted(request.params["uri"] for request in library.received("resources/unsubscribe")) == ["x://1", "x://2"]


def test_a_subscription_outlives_the_apps_process(library, door_for, connect):
    agent = connect(door_for({"app": library.config}))
    with agent.listening("x://1"):
        library.processes[0].exit()
        assert nth(library, "resources/subscribe", 2).connection is library.processes[1]
        agent.wait_for(lambda: agent.heard(UPDATED))  # it may have changed meanwhile
        _update(library, "x://1")
        eventually(lambda: len(agent.heard(UPDATED)) == 2)


def test_a_door_that_stops_ends_each_listen_with_a_result(door_for, connect):
    door = door_for({})
    flight, _ = connect(door).listen({"toolsListChanged": True})
    door.stop()
    assert flight.reply()["result"] == {"resultType": "complete", "_meta": {SUBSCRIPTION: flight.id}}

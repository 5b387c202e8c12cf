"""Legacy clients over HTTP: the handshake, session ids, their life and number, batches and cancellation."""

import pytest

from tests.door import MODERN, eventually
from tests.protocol.agent import CANCELLED, LEGACY, silent
from tests.protocol.apps import specimen
from tests.protocol.pairings import OLDER


def _status(agent, **options):
    flight = agent.start("ping", **options)
    flight.reply()
    return flight.status


@pytest.mark.parametrize("revision", [*OLDER, LEGACY])
def test_the_door_agrees_to_each_legacy_revision(caller, revision):
    agent = caller("ann", revision)
    assert agent.greeting["protocolVersion"] == revision
    assert ("tasks" in agent.greeting["capabilities"]) == (revision == LEGACY)
    assert agent.result("ping") == {}


def test_a_revision_that_the_door_does_not_know_gets_its_newest(caller):
    agent = caller("ann", LEGACY)
    agent.session = None
    hello = {"protocolVersion": "2025-12-31", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}
    assert agent.result("initialize", hello)["protocolVersion"] == LEGACY
    assert agent.error("initialize", {"capabilities": {}})["code"] == -32602


@pytest.mark.parametrize("whose", ["forged", "foreign", "ended"])
def test_a_session_id_that_is_not_the_callers_is_refused_and_runs_nothing(caller, whose, key):
    ann, other = caller("ann", LEGACY), caller("bob" if whose == "foreign" else "ann", LEGACY)
    if whose == "ended":
        other.wire.send(None, other.headers, "DELETE").reply()
    headers = ann.headers | {"Mcp-Session-Id": other.session[::-1] if whose == "forged" else other.session}
    flights = [
        ann.start_call("modern_echo", {"key": key}, headers=headers),
        ann.wire.send({"jsonrpc": "2.0", "method": CANCELLED, "params": {"requestId": 1}}, headers),
        ann.wire.send(None, headers, "GET"),
        ann.wire.send(None, headers, "DELETE"),
    ]
    assert [(flight.reply()["error"]["code"], flight.status) for flight in flights] == [(-31404, 404)] * 4
    assert ann.journal(key, "modern") == (0, 0, 0)
    assert _status(other) == (404 if whose == "ended" else 200)


def test_ending_a_session_ends_its_calls_streams_and_subscriptions(caller, key):
    agent, witness = caller("ann", LEGACY), caller("ann")
    update = {"what": "updated", "uri": "test://static-binary"}
    stream, call = agent.open_stream(), agent.start_waiting(key, "modern")
    agent.result("resources/subscribe", {"uri": update["uri"]})
    assert witness.data("modern_announce", update) == {"told": 1}
    agent.wire.send(None, agent.headers, "DELETE").reply()
    assert (stream.reply(), call.reply()) == (None, None)
    eventually(lambda: witness.journal(key, "modern") == (1, 0, 1))
    eventually(lambda: witness.data("modern_announce", update) == {"told": 0})


def test_a_closed_stream_does_not_cancel_a_legacy_call(caller, key):
    ann, modern = caller("ann", LEGACY), caller("ann")
    ann.start_waiting(key, "modern").hang_up()
    modern.start_waiting(f"{key}-later", "modern").hang_up()
    eventually(lambda: modern.journal(f"{key}-later", "modern") == (1, 0, 1))  # the door has seen both hang-ups
    ann.call("modern_release", {"key": key})
    eventually(lambda: ann.journal(key, "modern") == (1, 1, 0))


def test_a_cancellation_reaches_only_that_id_in_that_session(caller, key):
    ann, others = caller("ann", LEGACY), [caller("ann", LEGACY), caller("bob", LEGACY)]
    flight = ann.start_waiting(key, "modern", id=1)
    for agent, request_id in [(others[0], 1), (others[1], 1), (ann, "1"), (ann, True), (ann, None), (ann, [1])]:
        assert agent.tell({"method": CANCELLED, "params": {"requestId": request_id}}).status == 202
    ann.call("modern_release", {"key": key})
    assert flight.reply()["result"]["structuredContent"] == {"released": key}


@pytest.mark.parametrize("revision", [MODERN, LEGACY])
@pytest.mark.parametrize("app", ["modern", "modernstdio", "legacy", "shared", "old"])
def test_ten_calls_with_one_id_each_get_their_own_reply(caller, app, revision, key):
    ann = caller("ann", revision)
    keys = [f"{key}-{number}" for number in range(10)]
    flights = [ann.start_waiting(each, app, id=1) for each in keys]
    for each in reversed(keys):
        ann.call(f"{app}_release", {"key": each})
    replies = [flight.reply() for flight in flights]
    assert [(reply["id"], reply["result"]["structuredContent"]["released"]) for reply in replies] == [
        (1, each) for each in keys
    ]


def _batch(agent, key):
    call = {"name": "modern_echo", "arguments": {"key": key}}
    messages = [
        {"id": 1, "method": "tools/call", "params": call},
        {"method": "notifications/roots/list_changed"},
        {"id": "1", "method": "ping"},
        {"id": 2, "method": "no/such"},
    ]
    return agent.wire.send([{"jsonrpc": "2.0"} | message for message in messages], agent.headers)


def test_a_batch_gets_a_response_for_each_request(caller, key):
    replies = {reply["id"]: reply for reply in _batch(caller("ann", "2025-03-26"), key).reply()}
    assert replies.keys() == {1, "1", 2}
    assert replies[1]["result"]["structuredContent"] == {"key": key}
    assert (replies["1"]["result"], replies[2]["error"]["code"]) == ({}, -32601)


@pytest.mark.parametrize("revision", ["2025-06-18", LEGACY, MODERN])
def test_a_later_revisions_batch_is_refused_and_runs_nothing(caller, revision, key):
    agent = caller("ann", revision)
    flight = _batch(agent, key)
    assert (flight.reply()["error"]["code"], flight.status) == (-32600, 400)
    assert agent.journal(key, "modern") == (0, 0, 0)


def test_an_idle_session_expires_and_so_does_the_doors_own_with_the_app(puppet, door_for, connect):
    app = puppet("t", era="legacy")
    door = door_for({"app": app.config}, server={"session_keep_alive_secs": 1})
    idle = connect(door, LEGACY)
    listening = connect(door, LEGACY)
    listening.open_stream()
    connect(door, capabilities={"sampling": {}}).call("t")
    used = app.received("tools/call")[0].headers["mcp-session-id"]
    eventually(lambda: used in [request.headers["mcp-session-id"] for request in app.received("DELETE")])
    assert (_status(idle), _status(listening)) == (404, 200)


def test_at_the_cap_the_caller_with_most_sessions_loses_its_oldest(keyed_door_for, connect):
    door = keyed_door_for({}, server={"max_sessions": 4})
    bob = connect(door, LEGACY, key=door.keys["bob"])
    anns = [connect(door, LEGACY, key=door.keys["ann"]) for _ in range(6)]
    assert [_status(agent) for agent in (bob, *anns)] == [200, 404, 404, 404, 200, 200, 200]


def test_a_door_stops_cleanly_while_a_legacy_client_is_asked(door_for, connect):
    door = door_for({"app": specimen()}, server={"drain_timeout": 0.1})
    agent = connect(door, LEGACY)
    agent.answer = silent
    agent.start_call("ask")
    [question] = agent.wait_for(lambda: agent.questions)
    door.stop()
    assert agent.wait_for(lambda: agent.heard(CANCELLED))[0]["requestId"] == question["id"]

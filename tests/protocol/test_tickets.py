"""A `requestState` from the door is good once, for one caller's retry of one request."""

import pytest

from tests.protocol.agent import CANCELLED, LEGACY, PROGRESS, accepted
from tests.protocol.apps import specimen
from tests.protocol.asking import asks, elicitation, finish, nth, pause, say

each_era = pytest.mark.parametrize("app", ["modern", "legacy"])
ANSWERED_ONCE = {"answers": [accepted("re: Well?")]}


def _refused(agent, params, method="tools/call"):
    return agent.start(method, params).reply().get("error", {}).get("code") == -32602


@each_era
def test_a_forged_ticket_runs_nothing_and_spoils_nothing(caller, app, key):
    ann = caller("ann")
    _, retry = pause(ann, f"{app}_ask", {"key": key})
    ticket = retry["requestState"]
    flipped = ticket[:10] + ("A" if ticket[10] != "A" else "B") + ticket[11:]
    for forged in (flipped, ticket[:-1], ticket + "A", ticket + "=", " " + ticket, "", "é", 7, {}, [ticket], False):
        assert _refused(ann, retry | {"requestState": forged}), forged
    assert ann.journal(key, app) == (1, 0, 0)
    assert ann.result("tools/call", retry)["structuredContent"] == ANSWERED_ONCE


@each_era
def test_a_ticket_is_void_for_another_caller_or_request(caller, app, key):
    ann, bob = caller("ann"), caller("bob")
    _, retry = pause(ann, f"{app}_ask", {"key": key})
    assert _refused(bob, retry)
    assert _refused(ann, retry | {"arguments": {"key": key, "text": "other"}})
    assert _refused(ann, retry | {"name": f"{app}_echo"})
    assert _refused(ann, retry | {"name": "modernstdio_ask"})
    assert _refused(ann, retry | {"name": f"{app}_test_simple_prompt"}, "prompts/get")
    assert ann.journal(key, app) == (1, 0, 0)
    assert ann.result("tools/call", retry)["structuredContent"] == ANSWERED_ONCE


@each_era
def test_of_many_retries_with_one_ticket_one_is_served(caller, app, key):
    ann = caller("ann")
    _, retry = pause(ann, f"{app}_ask", {"key": key})
    replies = [flight.reply() for flight in [ann.start("tools/call", retry) for _ in range(8)]]
    assert sorted(reply.get("error", {}).get("code", 0) for reply in replies) == [-32602] * 7 + [0]
    assert ann.journal(key, app) == (1, 1, 0)


@each_era
def test_a_ticket_of_an_earlier_round_is_void(caller, app, key):
    ann = caller("ann")
    _, retry = pause(ann, f"{app}_ask", {"key": key, "rounds": 2})
    second = ann.start("tools/call", retry).reply()["result"]
    assert _refused(ann, retry)
    assert ann.result("tools/call", retry | {"requestState": second["requestState"]})["resultType"] == "complete"
    assert ann.journal(key, app) == (1, 1, 0)


@each_era
def test_a_retry_may_respell_its_arguments_and_is_asked_again_if_it_has_no_answer(caller, app, key):
    ann = caller("ann")
    first, retry = pause(ann, f"{app}_ask", {"key": key, "text": "Well?"})
    retry["arguments"] = {"text": "Well?", "key": key}
    again = ann.start("tools/call", retry | {"inputResponses": {}}).reply()["result"]
    assert again["inputRequests"] == first["inputRequests"]
    final = ann.result("tools/call", retry | {"requestState": again["requestState"]})
    assert final["structuredContent"] == ANSWERED_ONCE
    assert ann.journal(key, app) == (1, 1, 0)


def test_an_apps_own_state_is_hidden_in_the_ticket_and_comes_back_unchanged(puppet, door_for, connect):
    app, state = puppet("t"), 'secret "é"\n'
    asking = {"resultType": "input_required", "inputRequests": {"q": elicitation("?")}, "requestState": state}
    app.on["tools/call"] = lambda request: app.behave(request) if "requestState" in request.params else asking
    door = door_for({"app": app.config})
    agent = connect(door)
    _, retry = pause(agent, "t")
    assert "secret" not in retry["requestState"]
    assert _refused(agent, retry | {"requestState": state})
    agent.result("tools/call", retry)
    connect(door, LEGACY).call("t")
    retries = [
        (call.params["requestState"], call.params["inputResponses"]) for call in app.received("tools/call")[1::2]
    ]
    assert retries == [(state, {"q": accepted("re: ?")})] * 2


def test_an_abandoned_question_expires_and_its_call_is_cancelled(puppet, door_for, connect, key):
    old = puppet("t", era="legacy")
    old.on["tools/call"] = asks
    agent = connect(door_for({"new": specimen(), "old": old.config}, server={"question_timeout": 0.3}))
    retries = [pause(agent, name, {"key": key})[1] for name in ("ask", "t")]
    assert nth(old, CANCELLED).params["requestId"] == nth(old, "tools/call").id
    assert "error" in nth(old, "reply").message
    assert [_refused(agent, retry) for retry in retries] == [True, True]
    assert (agent.journal(key), len(old.received("tools/call"))) == ((1, 0, 0), 1)


def test_parked_calls_are_capped_for_each_caller(keyed_door_for, connect):
    door = keyed_door_for({"app": specimen(LEGACY)})
    ann, bob = (connect(door, key=key) for key in door.keys.values())
    retries = [pause(ann, "ask")[1] for _ in range(100)]
    assert ann.start_call("ask").reply()["error"]["message"] == "The client did not answer"
    assert bob.data("ask") == ANSWERED_ONCE
    assert ann.result("tools/call", retries[0])["structuredContent"] == ANSWERED_ONCE
    assert ann.data("ask") == ANSWERED_ONCE


def test_a_resumed_call_reports_progress_to_the_retry_and_is_cancelled_with_it(puppet, door_for, connect):
    app = puppet("t", era="legacy")
    app.on["tools/call"] = asks
    agent = connect(door_for({"app": app.config}))
    first = agent.start_call("t", meta={"progressToken": "first"}).reply()["result"]
    retry = {"name": "t", "requestState": first["requestState"], "inputResponses": agent.answers_to(first)}
    flight = agent.start("tools/call", retry, meta={"progressToken": "second"})
    assert nth(app, "reply").message == {"jsonrpc": "2.0", "id": "q", "result": accepted("re: Well?")}
    [call] = app.received("tools/call")
    say(call, {"method": PROGRESS, "params": {"progressToken": call.meta["progressToken"], "progress": 1}})
    assert agent.wait_for(lambda: agent.heard(PROGRESS)) == [{"progressToken": "second", "progress": 1}]
    flight.hang_up()
    assert nth(app, CANCELLED).params["requestId"] == call.id


def test_a_retry_after_the_app_died_says_that_the_call_may_have_run(puppet, door_for, connect):
    app = puppet("t", era="legacy")
    app.on["tools/call"] = asks
    agent = connect(door_for({"app": app.config}))
    _, retry = pause(agent, "t")
    app.stop()
    result = agent.result("tools/call", retry)
    assert (result["isError"], result["_meta"]["fleetdoor/mayHaveRun"]) == (True, True)
    assert len(app.received("tools/call")) == 1


def test_a_retry_gets_the_result_of_an_app_that_stopped_waiting(puppet, door_for, connect):
    app = puppet("t", era="legacy")
    app.on["tools/call"] = lambda request: finish(request, {"id": "q"} | elicitation("Well?"))
    agent = connect(door_for({"app": app.config}))
    assert agent.call("t")["content"] == [{"type": "text", "text": "done"}]
    assert len(app.received("tools/call")) == 1

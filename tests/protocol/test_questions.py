"""Whose question it is, and what becomes of one that is not answered."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.door import MODERN, eventually
from tests.protocol.agent import CANCELLED, LEGACY, LOG, accepted, parrot, silent
from tests.protocol.asking import asks, elicitation, finish, nth, pause, say
from tests.puppet import moves, text

each_client = pytest.mark.parametrize("revision", [MODERN, LEGACY])


def _in_threads(*jobs):
    with ThreadPoolExecutor(len(jobs)) as pool:
        return [future.result() for future in [pool.submit(job) for job in jobs]]


@each_client
@pytest.mark.parametrize("app", ["modern", "modernstdio", "legacy", "old", "interactive"])
def test_two_callers_asked_at_once_see_only_their_own_question(caller, app, revision):
    agents, both_asked = {name: caller(name, revision) for name in ("ann", "bob")}, threading.Barrier(2, timeout=20)

    def answer(question):
        both_asked.wait()
        return parrot(question)

    def converse(name):
        agents[name].answer = answer
        return agents[name].data(f"{app}_ask", {"text": name, "rounds": 2})["answers"]

    answers = _in_threads(*(partial(converse, name) for name in agents))
    assert answers == [[accepted(f"re: {name}")] * 2 for name in agents]
    for name, agent in agents.items():
        assert [question["params"]["message"] for question in agent.questions] == [name] * 2


@pytest.mark.parametrize("app", ["modern", "modernstdio", "legacy", "interactive"])
def test_one_callers_open_questions_are_answered_in_any_order(caller, app):
    ann, texts = caller("ann"), ["a", "b", "c"]
    retries = [pause(ann, f"{app}_ask", {"text": words})[1] for words in texts]
    answers = [ann.result("tools/call", retry)["structuredContent"]["answers"] for retry in reversed(retries)]
    assert answers == [[accepted(f"re: {words}")] for words in reversed(texts)]


def test_an_answer_from_another_session_is_ignored(caller):
    ann, others = caller("ann", LEGACY), [caller("ann", LEGACY), caller("bob", LEGACY)]
    ann.answer = silent
    flight = ann.start_call("modern_ask")
    [question] = ann.wait_for(lambda: ann.questions)
    for agent, words in zip([*others, ann], ["other session", "other caller", "mine"], strict=True):
        agent.tell({"id": question["id"], "result": accepted(words)})
    assert flight.reply()["result"]["structuredContent"] == {"answers": [accepted("mine")]}


def test_a_shared_stdio_app_is_told_of_no_capability_and_has_one_process(caller):
    ann, bob = caller("ann"), caller("bob", LEGACY)
    seen = [agent.data("shared_whoami") for agent in (ann, bob)]
    assert [(each["capabilities"], each["pid"]) for each in seen] == [({}, seen[0]["pid"])] * 2
    assert ann.call("shared_ask")["isError"]


@pytest.mark.parametrize("app", ["shared", "modernstdio"])
def test_a_log_on_a_shared_stream_never_goes_to_another_caller(caller, app, key):
    ann, bob = caller("ann"), caller("bob")
    ann.set_level("debug")
    bob.set_level("debug")
    waiting = ann.start_waiting(key, app)
    bob.call(f"{app}_chatter", {"count": 3})
    bob.call(f"{app}_release", {"key": key})
    assert "result" in waiting.reply()
    assert ann.heard(LOG) == []


def test_an_interactive_app_keeps_a_process_for_each_caller(caller):
    ann, bob = caller("ann"), caller("bob")
    first, other, second = (agent.data("interactive_whoami") for agent in (ann, bob, ann))
    assert first["pid"] == second["pid"] != other["pid"]
    assert first["capabilities"].keys() == {"elicitation", "sampling", "roots"}


def test_a_list_does_not_wait_for_an_interactive_apps_processes(caller):
    bob = caller("bob")
    retries = [pause(bob, "interactive_ask")[1] for _ in range(4)]
    queued = bob.start_call("interactive_echo")
    assert "interactive" in bob.result("tools/list")["_meta"]["fleetdoor/answered"]
    for retry in retries:
        bob.result("tools/call", retry)
    assert queued.reply()["result"]["structuredContent"] == {}


@pytest.mark.parametrize("app", ["legacy", "old"])
def test_each_caller_has_its_own_session_with_a_legacy_http_app(caller, app):
    first, other, second = (caller(name).data(f"{app}_whoami")["session"] for name in ("ann", "bob", "ann"))
    assert first == second != other


@pytest.mark.parametrize("app", ["modern", "legacy"])
def test_a_client_that_declared_nothing_is_asked_nothing(caller, app):
    for revision in (MODERN, LEGACY):
        agent = caller("ann", revision, capabilities={})
        assert "did not declare" in str(agent.exchange("tools/call", {"name": f"{app}_ask"}))
        assert agent.questions == []


@pytest.mark.parametrize("app", ["modern", "legacy"])
def test_a_legacy_clients_error_in_place_of_an_answer_ends_the_call(caller, app, key):
    ann = caller("ann", LEGACY)
    ann.answer = silent
    flight = ann.start_call(f"{app}_ask", {"key": key})
    [question] = ann.wait_for(lambda: ann.questions)
    ann.tell({"id": question["id"], "error": {"code": -1, "message": "User rejected"}})
    assert "User rejected" in str(flight.reply()["error"])
    assert ann.journal(key, app) == (1, 0, 0)


@each_client
def test_rounds_are_capped(caller, revision):
    ann = caller("ann", revision)
    error = ann.error("tools/call", {"name": "modern_ask", "arguments": {"rounds": 1000}})
    assert (error["code"], len(ann.questions)) == (-32603, 32)


@pytest.fixture
def asker(puppet):
    """A legacy app whose tool asks, and then waits."""
    app = puppet("t", era="legacy")
    app.on["tools/call"] = asks
    return app


def _asked(agent):
    agent.answer = silent
    flight = agent.start_call("t")
    return flight, agent.wait_for(lambda: agent.questions)[0]


@pytest.mark.parametrize("ending", ["cancelled", "session deleted"])
def test_a_call_that_a_legacy_client_ends_while_it_is_asked_is_cancelled_in_the_app(asker, door_for, connect, ending):
    agent = connect(door_for({"app": asker.config}), LEGACY)
    flight, _ = _asked(agent)
    if ending == "cancelled":
        agent.cancel(flight)
    else:
        agent.wire.send(None, agent.headers, "DELETE").reply()
    assert nth(asker, CANCELLED).params["requestId"] == nth(asker, "tools/call").id


def test_a_call_that_passes_the_cap_on_rounds_is_cancelled_in_the_app(caller, key):
    ann = caller("ann")
    ann.error("tools/call", {"name": "legacy_ask", "arguments": {"rounds": 1000, "key": key}})
    eventually(lambda: ann.journal(key, "legacy") == (1, 0, 1), timeout=10)


def test_a_legacy_client_is_told_when_its_question_expires(asker, door_for, connect):
    agent = connect(door_for({"app": asker.config}, server={"question_timeout": 0.3}), LEGACY)
    flight, question = _asked(agent)
    assert "did not answer" in flight.reply()["error"]["message"]
    assert [notice["requestId"] for notice in agent.heard(CANCELLED)] == [question["id"]]
    assert nth(asker, CANCELLED).params["requestId"] == nth(asker, "tools/call").id


def test_a_legacy_client_gets_the_result_of_an_app_that_withdraws_its_question(asker, door_for, connect):
    agent = connect(door_for({"app": asker.config}), LEGACY)
    flight, question = _asked(agent)
    finish(nth(asker, "tools/call"), {"method": CANCELLED, "params": {"requestId": "q"}})
    assert flight.reply()["result"] == text("done")
    assert [notice["requestId"] for notice in agent.heard(CANCELLED)] == [question["id"]]


def test_a_legacy_client_hears_that_the_app_died_while_it_was_asked(asker, door_for, connect):
    flight, _ = _asked(connect(door_for({"app": asker.config}), LEGACY))
    asker.stop()
    assert flight.reply()["result"]["isError"]


def test_the_door_answers_an_apps_ping_and_refuses_what_it_cannot_ask(asker, door_for, connect):
    asker.on["tools/call"] = lambda call: say(call, {"id": 1, "method": "ping"}, {"id": 2, "method": "roots/list"})
    agent = connect(door_for({"app": asker.config}), capabilities={"elicitation": {}})
    flight = agent.start_call("t")
    nth(asker, "reply", 2)
    finish(nth(asker, "tools/call"))
    assert flight.reply()["result"]["content"] == text("done")["content"]
    replies = {reply.id: reply.message for reply in asker.received("reply")}
    assert (replies[1]["result"], replies[2]["error"]["code"]) == ({}, -32601)


def test_a_completion_does_not_keep_an_interactive_call_from_being_asked(puppet, door_for, connect):
    app = puppet("t", transport="stdio", era="legacy")
    app.capabilities |= {"prompts": {}, "completions": {}}
    app.on |= {"tools/call": moves.hang, "completion/complete": moves.hang}
    app.on["prompts/list"] = moves.result({"prompts": [{"name": "p"}]})
    agent = connect(door_for({"app": app.config | {"interactive": True}}, server={"drain_timeout": 0.1}))
    flight = agent.start_call("t")
    call = nth(app, "tools/call")
    agent.start("completion/complete", {"ref": {"type": "ref/prompt", "name": "p"}, "argument": {"name": "a"}})
    nth(app, "completion/complete")
    asks(call)
    eventually(lambda: flight.response or app.received("reply"))
    assert app.received("reply") == []
    assert flight.reply()["result"]["resultType"] == "input_required"


def test_a_desktop_clients_answer_reaches_the_app_whichever_call_carried_the_question(puppet, stdio_for):
    app = puppet("slow", "quick", transport="stdio", era="legacy")
    app.on["tools/call"] = moves.hang
    agent = stdio_for({"app": app.config}, LEGACY)
    slow = agent.start_call("slow")
    slow_call = nth(app, "tools/call")
    quick = agent.start_call("quick")
    try:
        finish(nth(app, "tools/call", 2), {"id": "q"} | elicitation("for the slow one"))
        assert quick.reply()["result"] == text("done")
        assert nth(app, "reply").message["result"] == accepted("re: for the slow one")
    finally:
        finish(slow_call)
    assert slow.reply()["result"] == text("done")


@pytest.mark.parametrize("workers", [1, 2])
def test_a_clients_progress_on_a_question_reaches_the_app_under_the_apps_own_token(asker, door_for, connect, workers):
    tracked = elicitation("Well?")
    tracked["params"]["_meta"] = {"progressToken": "mine"}
    asker.on["tools/call"] = lambda call: say(call, {"id": "q"} | tracked)
    agent = connect(door_for({"app": asker.config}, "--workers", workers), LEGACY)
    _, question = _asked(agent)
    for token in ("mine", question["params"]["_meta"]["progressToken"]):
        agent.tell(
            {"method": "notifications/progress", "params": {"progressToken": token, "progress": len(str(token))}}
        )
    heard = nth(asker, "notifications/progress").message["params"]
    assert heard == {"progressToken": "mine", "progress": len(str(token))}


def test_the_late_question_of_a_cancelled_call_does_not_reach_the_next_call(puppet, door_for, connect):
    app = puppet("t", transport="stdio", era="legacy")
    app.on |= {"tools/call": moves.hang, "ping": moves.hang}
    agent = connect(door_for({"app": app.config | {"interactive": True}}, server={"drain_timeout": 0.1}))
    given_up = agent.start_call("t")
    stalled = nth(app, "tools/call")
    agent.cancel(given_up)
    nth(app, CANCELLED)
    flight = agent.start_call("t")
    eventually(lambda: app.received("ping") or app.received("tools/call")[1:])
    say(stalled, {"id": "late"} | elicitation("For the cancelled call"))
    eventually(lambda: flight.response or app.received("reply"))
    assert [(reply.id, "error" in reply.message) for reply in app.received("reply")] == [("late", True)]
    finish(nth(app, "ping"))
    asks(nth(app, "tools/call", 2))
    [question] = flight.reply()["result"]["inputRequests"].values()
    assert question["params"]["message"] == "Well?"

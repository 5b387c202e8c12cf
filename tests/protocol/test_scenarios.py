"""What works against an app works through the door: one suite for every door, transport and pair of revisions."""

import json

import pytest

from tests.door import ANSWERED, MODERN, UNAVAILABLE, eventually
from tests.protocol.agent import LEGACY, LOG, PROGRESS, RESERVED, ROOTS, UPDATED, accepted, sampled
from tests.protocol.wires import HttpWire
from tests.specimen import catalog, content

WATCHED = "test://watched-resource"


@pytest.fixture
def with_session(pairing):
    if pairing.sessionless:
        pytest.skip("a legacy ZAP app has no session")


def _answer(kind, words):
    return accepted(f"re: {words}") if kind == "elicitation" else sampled(f"re: {words}")


def test_every_list_is_the_apps_own_on_one_page(agent):
    for method, field, expected in [
        ("prompts/list", "prompts", [listing for listing, _ in content.prompts.values()]),
        ("resources/list", "resources", content.list_resources()),
        ("resources/templates/list", "resourceTemplates", [content.TEMPLATE]),
    ]:
        result = agent.result(method)
        hints = {"resultType", "ttlMs", "cacheScope"} if agent.modern else set()
        assert result.keys() == {field, "_meta"} | hints
        assert result[field] == expected
        assert result["_meta"][ANSWERED] == {"specimen": len(expected)}
        assert UNAVAILABLE not in result["_meta"]


def test_a_call_carries_arguments_and_result_unchanged(agent):
    arguments = {"big": 2**70, "text": "naïve\n\u2028 世界", "nothing": None, "nested": [{"a": 1.5}]}
    expected = {"content": [{"type": "text", "text": json.dumps(arguments)}], "structuredContent": arguments}
    assert agent.call("echo", arguments) == expected | ({"resultType": "complete"} if agent.modern else {})


def test_the_app_is_spoken_to_in_its_own_revision_and_gets_the_callers_meta(agent, pairing):
    seen = agent.data("whoami", meta={"example.com/trace": [1, "a"]})
    assert seen["revision"] == pairing.app
    assert seen["meta"]["example.com/trace"] == [1, "a"]


def test_an_apps_error_is_relayed(agent):
    error = {"code": 4711, "message": "no", "data": {"why": ["because"]}}
    assert agent.error("tools/call", {"name": "fail", "arguments": error}) == error


def test_prompts_resources_and_completions_reach_the_app(agent):
    prompt = {"name": "test_prompt_with_arguments", "arguments": {"arg1": "a", "arg2": "b"}}
    said = {"type": "text", "text": "Prompt with arguments: arg1='a', arg2='b'"}
    assert agent.result("prompts/get", prompt)["messages"] == [{"role": "user", "content": said}]
    uri = "test://static-binary"
    assert agent.result("resources/read", {"uri": uri})["contents"] == [{"uri": uri, **content.RESOURCES[uri]}]
    [filled] = agent.result("resources/read", {"uri": "test://template/42/data"})["contents"]
    assert json.loads(filled["text"])["id"] == "42"
    for reference, start, values in [
        ({"type": "ref/prompt", "name": prompt["name"]}, "park", ["park"]),
        ({"type": "ref/resource", "uri": content.TEMPLATE["uriTemplate"]}, "12", ["12", "123"]),
    ]:
        asked = {"ref": reference, "argument": {"name": "arg1", "value": start}}
        assert agent.result("completion/complete", asked)["completion"]["values"] == values


def test_an_unknown_resource_has_the_code_of_the_clients_era(agent):
    error = agent.error("resources/read", {"uri": "test://nowhere"})
    assert (error["code"], error["data"]["uri"]) == (-32602 if agent.modern else -32002, "test://nowhere")


def test_a_user_interface_is_read_from_the_app_that_named_it(agent, pairing):
    tools = {tool["name"]: tool for tool in agent.result("tools/list")["tools"]}
    uris = {tools["panel"]["_meta"]["ui"]["resourceUri"]: "<p>panel</p>"}
    if pairing.app >= "2025-06-18":
        assert "ui://card/7" in json.dumps(agent.call("link", {"card": 7})["content"])
        uris["ui://card/7"] = "<p>card 7</p>"
    assert {uri: agent.result("resources/read", {"uri": uri})["contents"][0]["text"] for uri in uris} == uris


def test_content_takes_a_shape_that_the_clients_revision_has(agent, pairing):
    if pairing.app != "2024-11-05":
        [block] = agent.call("test_audio_content")["content"]
        if pairing.client == "2024-11-05":
            assert (block["type"], block["resource"]["blob"]) == ("resource", content.AUDIO["data"])
        else:
            assert block == content.AUDIO
    if pairing.app >= "2025-06-18":
        [block] = agent.call("link")["content"]
        assert block["type"] == ("resource_link" if pairing.client >= "2025-06-18" else "text")
    if pairing.app == MODERN:
        assert agent.data("primes") == ([2, 3, 5] if agent.modern else {"result": [2, 3, 5]})
        [primes] = [tool for tool in agent.result("tools/list")["tools"] if tool["name"] == "primes"]
        assert ("outputSchema" in primes) == agent.modern
    assert agent.call("test_image_content")["content"] == [content.IMAGE]


def test_instructions_are_offered_under_the_apps_name(agent, connect, with_session):
    agent.result("tools/list")
    if agent.modern:
        greeting = agent.result("server/discover")
    elif agent.wire.is_http:
        greeting = connect(HttpWire(agent.wire.urls), agent.revision).greeting
    else:
        pytest.skip("its only initialize came before any app was started")
    assert greeting["instructions"] == f"## specimen\n{catalog.INSTRUCTIONS}"


def test_headers_are_rebuilt_for_the_app(agent, pairing):
    arguments = {"region": " süd\n", "shard": 7, "dry": False, "target": {"zone": "b"}}
    mirrors = {"Region": "=?base64?IHPDvGQK?=", "Shard": "7", "Dry": "false", "Zone": "b"}
    headers = {f"Mcp-Param-{name}": value for name, value in mirrors.items() if agent.modern}
    assert agent.data("routed", arguments, headers=headers) == arguments  # the specimen refuses a wrong header
    seen = agent.data("whoami", headers={"Mcp-Param-Stray": "1"})["headers"]
    mirrored = {name: value for name, value in seen.items() if name.startswith(("mcp-method", "mcp-name", "mcp-par"))}
    has_mirrors = pairing.app == MODERN and pairing.transport != "stdio"
    assert mirrored == ({"mcp-method": "tools/call", "mcp-name": "whoami"} if has_mirrors else {})


def test_progress_comes_back_under_the_clients_own_token(agent):
    flights = [agent.start_call("chatter", {"count": 3, "levels": []}, meta={"progressToken": t}) for t in (1, "1")]
    assert [flight.reply()["result"]["structuredContent"] for flight in flights] == [{"count": 3}] * 2
    agent.call("chatter", {"count": 3, "levels": []})
    assert sorted(agent.heard(PROGRESS), key=lambda notice: isinstance(notice["progressToken"], str)) == [
        {"progressToken": token, "progress": step, "total": 3} for token in (1, "1") for step in (1, 2, 3)
    ]


def test_logs_follow_the_level_that_the_client_chose(agent):
    for level, expected in [("warning", ["error"]), ("debug", ["debug", "info", "error"])]:
        before = len(agent.heard(LOG))
        agent.set_level(level)
        agent.call("chatter", {"levels": ["debug", "info", "error"]})
        assert agent.heard(LOG)[before:] == [{"level": each, "data": f"{each} 1"} for each in expected]


def test_ids_come_back_as_they_were_sent(agent):
    ids = [0, "0", "", -5, 2**53 - 1, "ü\n"]
    flights = [agent.start_call("echo", {"id": each}, id=each) for each in ids]
    replies = [flight.reply() for flight in flights]
    assert [(reply["id"], reply["result"]["structuredContent"]["id"]) for reply in replies] == [(i, i) for i in ids]


def test_a_cancelled_call_stops_in_the_app_and_gets_no_response(agent, key, with_session):
    flight = agent.start_waiting(key)
    agent.cancel(flight)
    eventually(lambda: agent.journal(key) == (1, 0, 1))
    assert flight.response is None


@pytest.mark.parametrize("kind", ["elicitation", "sampling", "roots"])
def test_an_app_asks_the_client_and_the_call_runs_once(agent, pairing, kind, key, with_session):
    arguments = {"kind": kind, "text": key, "rounds": 2, "key": key}
    # The roots of a desktop client would replace the directories that a shared app was started with.
    roots_withheld = pairing.door == pairing.transport == "stdio" and pairing.app != MODERN
    if (kind == "elicitation" and pairing.oldest < "2025-06-18") or (kind == "roots" and roots_withheld):
        assert "did not declare" in json.dumps(agent.exchange("tools/call", {"name": "ask", "arguments": arguments}))
        assert agent.questions == []
    else:
        assert agent.data("ask", arguments) == {"answers": [ROOTS if kind == "roots" else _answer(kind, key)] * 2}
        assert len(agent.questions) == 2
        assert agent.journal(key) == (1, 1, 0)


def test_several_questions_at_once_each_get_their_answer(agent, with_session):
    answers = agent.data("test_input_required_result_capabilities")
    assert len(answers) == len(agent.questions) >= 2
    assert sorted(map(json.dumps, answers.values())) == sorted(json.dumps(agent.answer(q)) for q in agent.questions)


def test_a_prompt_can_ask_and_be_declined(agent, pairing, with_session):
    if pairing.oldest < "2025-06-18":
        pytest.skip("one end has no elicitation")
    for answer, context in [({"action": "accept", "content": {"context": "x"}}, "x"), ({"action": "decline"}, None)]:
        agent.answer = lambda question, answer=answer: answer
        [message] = agent.result("prompts/get", {"name": "test_input_required_result_prompt"})["messages"]
        assert message["content"]["text"] == f"Context: {context}"


@pytest.mark.parametrize("what", ["tools", "prompts", "resources"])
def test_a_listener_hears_that_a_list_changed(agent, what, with_session):
    with agent.listening():
        # A legacy listener is not told when the door's own watch is in place.
        eventually(lambda: agent.data("announce", {"what": what}) and agent.heard(f"notifications/{what}/list_changed"))


def test_a_subscriber_hears_of_its_resource_until_it_leaves(agent, with_session):
    def announce(uri):
        return agent.data("announce", {"what": "updated", "uri": uri})["told"]

    with agent.listening(WATCHED):
        assert (announce("test://static-text"), announce(WATCHED)) == (0, 1)
        assert [notice["uri"] for notice in agent.wait_for(lambda: agent.heard(UPDATED))] == [WATCHED]
    eventually(lambda: announce(WATCHED) == 0)


@pytest.fixture
def with_tasks(pairing, with_session):
    if pairing.client != pairing.app:
        pytest.skip("tasks are relayed within one era")


def _start_task(agent, arguments):
    if agent.modern:
        return agent.call("task_required", arguments)["taskId"]
    return agent.result("tools/call", {"name": "task_required", "arguments": arguments, "task": {}})["task"]["taskId"]


def _once(agent, task_id, status):
    task = eventually(lambda: (got := agent.result("tasks/get", {"taskId": task_id}))["status"] == status and got)
    assert task["taskId"] == task_id
    return task


def test_a_task_asks_and_completes(agent, with_tasks):
    task_id = _start_task(agent, {"text": "go?"})
    asking = _once(agent, task_id, "input_required")
    if agent.modern:
        agent.result("tasks/update", {"taskId": task_id, "inputResponses": agent.answers_to(asking)})
        result = _once(agent, task_id, "completed")["result"]
    else:
        result = agent.result("tasks/result", {"taskId": task_id})
        assert result["_meta"][RESERVED + "related-task"] == {"taskId": task_id}
    assert result["structuredContent"] == {"done": True, "answer": accepted("re: go?")}


def test_a_task_is_cancelled(agent, key, with_tasks):
    task_id = _start_task(agent, {"key": key})
    eventually(lambda: agent.journal(key) == (1, 0, 0))
    agent.result("tasks/cancel", {"taskId": task_id})
    _once(agent, task_id, "cancelled")
    eventually(lambda: agent.journal(key) == (1, 0, 1))


def test_a_tool_that_can_be_a_task_serves_a_client_that_wants_none(agent, pairing, with_session):
    if pairing.client == pairing.app == MODERN or pairing.app < LEGACY:
        pytest.skip("the app makes a task of it, or has no such tool")
    assert agent.data("task_optional") == {"done": True}
    assert agent.data("task_required") == {"done": True}
    if pairing.client >= "2025-06-18":
        assert agent.data("task_required", {"text": "go?"}) == {"done": True, "answer": accepted("re: go?")}

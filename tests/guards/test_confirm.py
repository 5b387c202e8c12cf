import asyncio
import secrets

import pytest

from tests.guards.people import CAN_ASK, ERAS, KEYS, Person, furnish, official_client, specimen

YES = {"action": "accept", "content": {}}


@pytest.fixture(scope="module")
def git(module_puppet):
    return furnish(module_puppet("reset", "status"), prompts=["undo"], resources=["git://config"])


@pytest.fixture(scope="module")
def door(module_door_for, git):
    apps = {"git": git.config | {"prefix": "repo_"}} | {era: specimen(era, prefix=f"{era}_") for era in ERAS}
    confirm = ["git/repo_reset", "git/undo", "git/git://*", "*/ask"]
    return module_door_for(apps, auth=KEYS, roles={"developer": {"confirm": confirm}})


@pytest.fixture
def ran(git):
    before = len(git.received("tools/call"))
    return lambda: [request.params for request in git.received("tools/call")[before:]]


def retry(question, answer=YES, **changes):
    (key,) = question["inputRequests"]
    params = {"name": "repo_reset", "arguments": {"to": "a"}, "requestState": question["requestState"]}
    return params | {"inputResponses": {key: answer}} | changes


@pytest.mark.parametrize("era", ERAS)
def test_the_person_sees_the_call_and_it_runs_once_they_approve(door, ran, era):
    def approve(question):
        assert ran() == []
        return YES

    person = Person(door, era=era, capabilities=CAN_ASK)
    (question,), reply = person.converse("repo_reset", {"to": "HEAD~3"}, approve)
    assert question["message"] == 'Allow git/repo_reset?\nArguments: {"to": "HEAD~3"}'
    assert reply["result"]["structuredContent"] == {"name": "reset", "arguments": {"to": "HEAD~3"}}
    assert [params.keys() for params in ran()] == [{"name", "arguments", "_meta"}]
    assert person.events("outcome") == [("input_required",), ("ok",)]


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("answer", [{"action": "decline"}, {"action": "cancel"}, {"action": True}, {"content": {}}])
def test_anything_but_yes_stops_the_call(door, ran, era, answer):
    person = Person(door, era=era, capabilities=CAN_ASK)
    _, reply = person.converse("repo_reset", {}, lambda _: answer)
    assert (reply["error"]["code"], ran()) == (-31001, [])
    assert person.events()[-1] == ("trust_enforcement", "tools/call", "git/repo_reset", "denied")


@pytest.mark.parametrize("era", [*ERAS, "bare"])
@pytest.mark.parametrize("capabilities", [{}, {"elicitation": {"url": {}}}])
def test_a_client_that_cannot_ask_is_refused(door, ran, era, capabilities):
    error = Person(door, era=era, capabilities=capabilities).refusal("repo_reset")
    assert (error["code"], "approval" in error["message"], ran()) == (-32021, True, [])


def test_other_tools_and_other_roles_are_not_asked_about(door):
    assert Person(door).call("repo_status")["structuredContent"]["name"] == "status"
    assert Person(door, "operator").call("repo_reset")["structuredContent"]["name"] == "reset"


def test_prompts_and_resources_can_need_approval(door):
    person = Person(door, capabilities=CAN_ASK)
    assert person.result("prompts/get", {"name": "repo_undo"})["resultType"] == "input_required"
    assert person.result("resources/read", {"uri": "git://config"})["resultType"] == "input_required"


def test_an_approval_is_good_once_for_that_caller_and_those_arguments(door, ran):
    person, other = Person(door, capabilities=CAN_ASK), Person(door, capabilities=CAN_ASK)
    question = person.call("repo_reset", {"to": "a"})
    assert other.error("tools/call", retry(question))["code"] == -32602
    assert person.error("tools/call", retry(question, arguments={"to": "b"}))["code"] == -32602
    for invented in ("fleetdoor-confirm-asked", "fleetdoor-confirm-approved:null"):
        assert person.error("tools/call", retry(question, requestState=invented))["code"] == -32602
    assert person.result("tools/call", retry(question, requestState=None))["resultType"] == "input_required"
    assert ran() == []
    person.result("tools/call", retry(question))
    assert person.error("tools/call", retry(question))["code"] == -32602
    assert len(ran()) == 1


def test_arguments_cannot_disguise_the_question(door):
    person = Person(door, capabilities=CAN_ASK)
    (question,), _ = person.converse("repo_reset", {"to": "a\nb\u202e\u2028", "pad": "x" * 9000}, lambda _: YES)
    first, second = question["message"].split("\n")
    assert (first, second.isprintable(), second.endswith("not shown")) == ("Allow git/repo_reset?", True, True)


@pytest.mark.parametrize("app", ERAS)
@pytest.mark.parametrize("era", ERAS)
def test_the_apps_own_questions_follow_one_approval(door, era, app):
    person, key = Person(door, era=era, capabilities=CAN_ASK), secrets.token_hex(4)
    answer = {"action": "accept", "content": {"answer": "so"}}
    questions, reply = person.converse(f"{app}_ask", {"rounds": 2, "key": key}, lambda _: answer)
    assert [question["message"][:5] for question in questions] == ["Allow", "Well?", "Well?"]
    assert reply["result"]["structuredContent"] == {"answers": [answer, answer]}
    assert person.call(f"{app}_journal", {"key": key})["structuredContent"]["started"] == 1


@pytest.mark.parametrize("era", ERAS)
def test_the_official_client_puts_the_question_to_its_person(door, ran, era):
    from mcp import MCPError, types

    actions = ["accept", "decline"]

    async def person_says(context, params):
        return types.ElicitResult(action=actions.pop(0))

    async def dialogue():
        async with official_client(Person(door), era, elicitation_callback=person_says) as client:
            assert (await client.call_tool("repo_reset", {})).structured_content["name"] == "reset"
            with pytest.raises(MCPError, match="not approved"):
                await client.call_tool("repo_reset", {})
        async with official_client(Person(door), era) as client:
            with pytest.raises(MCPError, match="approval"):
                await client.call_tool("repo_reset", {})

    asyncio.run(dialogue())
    assert (actions, len(ran())) == ([], 1)

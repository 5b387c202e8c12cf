import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.door import events, eventually, messages
from tests.subsystems.hoziron.office import Office, answer, audited, command, refusal, script

CLERK_ID = "0b0e5c1a-52d1-4c56-8a5e-6f0d7c1e9a10"


@pytest.fixture(scope="module")
def office(module_door_for, tmp_path_factory, model):
    with socket.socket() as deaf:  # bound and not listening, so that it refuses
        deaf.bind(("127.0.0.1", 0))
        definitions = {
            "limits": {"max_depth": 1},
            "models": {
                "gpt": {"name": "gpt", "base_url": model.url, "api_key": "${KEY}"},
                "claude": {"api": "anthropic", "name": "claude", "base_url": model.url, "api_key": "key-2"},
                "down": {"name": "down", "base_url": f"http://127.0.0.1:{deaf.getsockname()[1]}"},
            },
            "skills": {"notes": {"tools": ["desk_n*"]}, "all": {"tools": ["desk.shred", "hoziron_agent", "absent"]}},
            "competencies": {
                "noting": {"prompt": "Take notes.", "skills": ["notes"]},
                "bossing": {"prompt": "Be the boss.", "skills": ["all"]},
            },
            "agents": {
                "clerk": {"competencies": ["noting"], "model": "gpt", "max_steps": 3, "id": CLERK_ID},
                "claude": {"competencies": ["noting"], "model": "claude"},
                "boss": {"competencies": ["bossing"], "model": "gpt"},
                "hasty": {"competencies": ["noting"], "model": "gpt", "timeout": 0.2},
                "stranded": {"competencies": [], "model": "down"},
                "modelless": {"competencies": []},
                "noter": {"tool": "desk_note", "arguments": {"tag": "{{ input.tag }}", "value": "{{ input.value? }}"}},
                "waiter": {"tool": "desk_wait", "arguments": {"tag": "{{ message }}"}},
                "shredder": {"tool": "desk.shred", "arguments": {"tag": "{{ message }}"}},
                "mirror": {"tool": "hoziron_agent", "arguments": {"agent": "mirror", "message": "{{ message }}"}},
            },
        }
        roles = {"developer": {"confirm": ["desk/desk.shred"]}, "intern": {"allow": ["*"], "deny": ["desk/desk_note"]}}
        env = {"KEY": "key-1", "OPENAI_API_KEY": "not-for-this-server"}
        yield Office(module_door_for, tmp_path_factory.mktemp("office")).start(definitions, env, roles=roles)


def noting(tag, **arguments):
    return {"tool": "desk_note", "arguments": {"tag": tag} | arguments}


def ask(client, agent, *turns, **options):
    return answer(client, "hoziron_agent", agent=agent, message=script(*turns), **options)


def refused(client, agent, *turns, **options):
    return refusal(client, "hoziron_agent", agent=agent, message=script(*turns), **options)


def calling(agent, message, **arguments):
    return {"name": "hoziron_agent", "arguments": {"agent": agent, "message": message} | arguments}


@pytest.mark.parametrize(
    ("agent", "key"), [("clerk", "Bearer key-1"), (CLERK_ID.upper(), "Bearer key-1"), ("claude", "Bearer key-2")]
)
def test_a_model_agent_calls_tools_as_its_caller(office, model, name, agent, key):
    ann = office.caller("ann")
    user = answer(ann, "desk_note", tag=name)["user"]
    reply = ask(ann, agent, noting(name, value=7), {"say": "$RESULT"})
    assert json.loads(reply["answer"]) == {"value": 7, "count": 2, "user": user}
    assert model.requests[-1]["key"] == key
    assert "Take notes." in json.dumps(model.requests[-1])


def test_a_model_is_offered_and_may_call_only_its_competencies_tools(office, model, name):
    reply = ask(office.admin, "clerk", {"tool": "desk_shred", "arguments": {"tag": name}}, {"say": "Sorry."})
    assert (reply["tools_called"], office.calls(name)) == ([], 0)
    assert [tool["function"]["name"] for tool in model.requests[-1]["tools"]] == ["desk_note"]


def test_a_name_that_model_apis_refuse_gets_an_alias_and_missing_tools_are_named(office, name):
    assert ask(office.admin, "boss", {"tool": "desk_shred", "arguments": {"tag": name}}, {"say": "$RESULT"}) == {
        "agent": "boss",
        "answer": '{"result": "shredded 1"}',
        "tools_called": ["desk.shred"],
        "missing_tools": ["absent"],
    }


def test_an_agent_cannot_do_what_its_caller_may_not(office, name):
    intern = office.caller("ivy", "intern")
    assert ask(intern, "clerk", noting(name), {"say": "No."})["missing_tools"] == ["desk_n*"]
    assert (
        refusal(intern, "hoziron_agent", agent="noter", message=json.dumps({"tag": name})) == "Unknown tool: desk_note"
    )
    assert office.calls(name) == 0


def test_an_agent_cannot_confirm_for_a_person(office, name):
    client = office.door.client(key=office.key("ann", "developer"), capabilities={"elicitation": {"form": {}}})
    assert "desk.shred" in refusal(client, "hoziron_agent", agent="shredder", message=name)
    assert office.calls(name) == 0


def test_a_model_reads_tokens_and_its_caller_gets_the_same_ones(office, model, name):
    ann = office.caller("ann")
    token = answer(ann, "desk_note", tag=name, value="dana@example.com")["value"]
    reply = ask(ann, "clerk", noting(name, value="dana@example.com"), {"say": "$RESULT"})
    assert json.loads(model.requests[-1]["messages"][-1]["content"])["value"] == token != "dana@example.com"
    assert json.loads(reply["answer"])["value"] == token


def test_a_model_reads_a_tools_error_and_goes_on(office, name):
    assert "failure 1" in ask(office.admin, "clerk", noting(name, failures=1), {"say": "$RESULT"})["answer"]


def test_steps_are_bounded(office, name):
    told = refused(office.admin, "clerk", noting(name))
    assert told == "the agent clerk had no answer within max_steps = 3; these tools may have run: desk_note"
    assert office.calls(name) == 3


def test_time_is_bounded(office):
    assert (
        refused(office.admin, "hasty", {"hang": True}) == "the agent hasty did not finish within its timeout of 0.2 s"
    )


def test_depth_is_bounded(office):
    told = refusal(office.admin, "hoziron_agent", agent="mirror", message="again")
    assert told.count("hoziron_agent failed") == 2
    assert told.endswith("agents and workflows are nested too deeply: limits.max_depth is 1")


def test_a_run_reports_progress(office, name):
    params = calling("clerk", script(noting(name), {"say": "Done."}))
    *progress, last = messages(office.admin.post("tools/call", params, meta={"progressToken": "p"}))
    assert [(each["params"]["progress"], each["params"]["message"]) for each in progress] == [
        (1, "Asking gpt"),
        (2, "Calling desk_note"),
        (3, "Asking gpt"),
    ]
    assert last["result"]["structuredContent"]["answer"] == "Done."


def test_a_cancelled_run_hangs_up_on_its_model_and_is_not_repeated_under_its_key(office, model, name):
    admin, turns = office.admin, (noting(name), {"hang": True})
    model.requests.clear()
    model.hung_up.clear()
    request = admin.request(
        "tools/call", calling("clerk", script(*turns), idempotency_key=name), meta={"progressToken": 1}
    )
    with admin.http.stream("POST", **request) as response:
        stream = events(response.iter_lines())
        next(stream)
        eventually(lambda: len(model.requests) == 2)
    assert model.hung_up.wait(20)
    assert "was cut off and may have run" in refused(admin, "clerk", *turns, idempotency_key=name)
    assert office.calls(name) == 1
    assert audited(admin, "agent_lifecycle")[-1][1:] == ("agent.finish", "clerk", "cancelled")


def test_a_model_that_is_down_or_refuses_is_named_without_its_key(office):
    admin = office.admin
    assert (
        refused(admin, "stranded") == "the model down cannot be reached; check that it is up, and models.down.base_url"
    )
    assert (
        refused(admin, "clerk", {"status": 401}) == "the model gpt refused the key (HTTP 401); check models.gpt.api_key"
    )
    assert (
        refused(admin, "clerk", {"status": 400}) == 'the model gpt answered with HTTP 400: {"message": "no, Bearer …"}'
    )
    assert audited(admin, "model_interaction")[-1][1:] == ("model.request", "gpt", "error")


@pytest.mark.parametrize("body", ["<html>", "{}", "[]", '{"choices": []}'])
@pytest.mark.parametrize(("agent", "called"), [("clerk", "gpt"), ("claude", "claude")])
def test_a_model_that_sends_garbage_is_named(office, agent, called, body):
    assert refused(office.admin, agent, {"body": body}).startswith(f"the model {called} gave no usable answer")


def test_an_agent_without_a_model_says_which_key_to_set(office):
    (entry,) = answer(office.admin, "hoziron_registry", name_filter="modelless")["entries"]
    assert entry["status"] == "unconfigured"
    assert entry["detail"].startswith("no model is configured: set models.default.name in hoziron.toml")
    assert refused(office.admin, "modelless") == f"the agent modelless cannot run: {entry['detail']}"


def test_calls_at_the_same_moment_with_one_key_share_one_run(office, name):
    ann = office.caller("ann")
    with ThreadPoolExecutor() as pool:
        asked = [
            pool.submit(answer, ann, "hoziron_agent", agent="waiter", message=name, idempotency_key=name)
            for _ in range(4)
        ]
        eventually(lambda: office.calls(name))
        told = refusal(ann, "hoziron_agent", agent="waiter", message="other", idempotency_key=name)
        office.open_gate(name)
    assert told == "this idempotency_key was used with another agent or message; use a new key"
    assert [each.result()["answer"] for each in asked] == [{"count": 1}] * 4
    other = answer(office.admin, "hoziron_agent", agent="waiter", message=name, idempotency_key=name)
    assert other["answer"] == {"count": 2}


def test_a_key_stays_free_after_a_failure_that_did_nothing(office, name):
    assert "HTTP 400" in refused(office.admin, "clerk", {"status": 400}, idempotency_key=name)
    assert ask(office.admin, "clerk", {"say": "Now."}, idempotency_key=name)["answer"] == "Now."


@pytest.mark.parametrize("failures", [0, 1])
def test_a_key_keeps_a_failure_that_followed_a_tool_call(office, name, failures):
    turns = noting(name, failures=failures), {"status": 400}
    told = [refused(office.admin, "clerk", *turns, idempotency_key=name) for _ in range(2)]
    assert told[0] == told[1]
    assert office.calls(name) == 1


def test_text_that_looks_like_a_placeholder_stays_text(office, name):
    value = "{{ message }} \0 é"
    message = json.dumps({"tag": name, "value": value})
    assert answer(office.admin, "hoziron_agent", agent="noter", message=message)["answer"]["value"] == value
    assert refusal(office.admin, "hoziron_agent", agent="noter", message="plain") == "there is no value for input.tag"


def test_a_notice_without_a_route_is_kept_for_an_operator(office):
    told = refusal(office.admin, "hoziron_fnol", notice_text="Fire", policy_number="POL-1")
    notice_id = re.match(r"the notice is stored as (\S+), but its hand-over failed: there is no route", told)[1]
    assert "[mcp_server.tool_routes] in hoziron.toml to one of: clerk, claude" in told
    (notice,) = map(json.loads, command("notices", office.data).stdout.splitlines())
    assert (notice["notice_id"], notice["notice_text"], notice["policy_number"]) == (notice_id, "Fire", "POL-1")
    assert command("notices", office.data, "--handled", notice_id).returncode == 0
    assert command("notices", office.data).stdout == ""

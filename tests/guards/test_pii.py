"""Tokens on every way out of an app, and the data on every way in. tests/pii is about what is detected."""

import asyncio
import json
import re

import pytest

from tests.door import UNAVAILABLE, eventually
from tests.guards.people import CAN_ASK, ERAS, KEYS, Person, asked_by, furnish, official_client, playing, specimen
from tests.puppet import moves, text, tool
from tests.puppet.request import encoded

EMAIL = "dana@example.com"
RECORD = {
    "email": EMAIL,
    "phone": "+1 415 867 5309",
    "ssn": "219-09-9999",
    "card": "4111 1111 1111 1111",
    "iban": "DE89370400440532013000",
    "badge": "EMP-123456",
    "salary": 91500,
}
HARMLESS = ["2027-01-31", "1.22.333", "3f2b8c1e-9d4a-4b7e-8a21-5c6d7e8f9a0b", "order 4111111111111111", "$1,250.00"]
TOKEN = re.compile(r"\[PII_([A-Z]+)_\w+\]")
STRICT = {
    "type": "object",
    "properties": {
        "email": {"type": "string", "format": "email", "pattern": "^[^@]+@[^@]+$", "maxLength": 30},
        "ssn": {"$ref": "#/$defs/ssn"},
        "badge": {"enum": ["EMP-123456"]},
        "salary": {"type": "integer", "minimum": 0},
    },
    "required": ["email", "ssn", "badge", "salary"],
    "$defs": {"ssn": {"type": "string", "pattern": r"^\d{3}-\d{2}-\d{4}$"}},
}
PLAIN, DENIED, GUARDED = (f"crm://people/{EMAIL}/{leaf}" for leaf in ("card", "denied", "guarded"))


def labelled(value):
    """`value`, with each token cut down to its label."""
    return json.loads(TOKEN.sub(r"<\1>", json.dumps(value)))


@pytest.fixture(scope="module")
def crm(module_puppet):
    app = module_puppet("echo", tool("strict", outputSchema=STRICT))
    return furnish(app, prompts=["greet"], resources=[PLAIN, DENIED, GUARDED], templates=["crm://people/{id}/{leaf}"])


@pytest.fixture(scope="module")
def billing(module_puppet):
    return module_puppet("bill")


@pytest.fixture(scope="module")
def web(module_puppet):
    return module_puppet("post")


@pytest.fixture(scope="module")
def door(module_door_for, crm, billing, web):
    apps = {"crm": crm.config | {"pii_scope": "web"}, "billing": billing.config | {"pii_scope": "web"}}
    apps |= {"web": web.config} | {era: specimen(era, prefix=f"{era}_") for era in ERAS}
    pii = {"patterns": {"EMPLOYEE": r"\bEMP-\d{6}\b"}, "fields": ["salary"]}
    roles = {"developer": {"deny": [f"crm/{DENIED}"], "confirm": [f"crm/{GUARDED}"]}}
    return module_door_for(apps, auth=KEYS, pii=pii, roles=roles)


def echoed(person, value, name="echo"):
    """`value` as this caller sees it, when an app returns it."""
    result = person.call(name, {"value": value})["structuredContent"]
    return result.get("arguments", result)["value"]


def sent(app):
    return app.received("tools/call")[-1].params["arguments"]


@pytest.mark.parametrize("era", [*ERAS, "bare"])
def test_an_untrusted_caller_gets_tokens_and_a_trusted_one_the_original(door, era):
    record = RECORD | {"rest": HARMLESS}
    result = Person(door, era=era).call("echo", record)
    labels = ["EMAIL", "PHONE", "SSN", "CARD", "IBAN", "EMPLOYEE", "FIELD"]
    expected = {name: f"<{label}>" for name, label in zip(RECORD, labels, strict=True)} | {"rest": HARMLESS}
    assert labelled(result["structuredContent"]["arguments"]) == expected
    assert json.loads(result["content"][0]["text"]) == result["structuredContent"]
    assert Person(door, "service", era=era).call("echo", record)["structuredContent"]["arguments"] == record


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize(
    ("method", "params", "result"),
    [
        ("tools/call", {"name": "echo"}, text(f"No account for {EMAIL}", isError=True)),
        ("tools/call", {"name": "echo"}, text("see", _meta={"owner": EMAIL}, extra={EMAIL: 1})),
        ("tools/call", {"name": "echo"}, text("word " * 30_000 + EMAIL)),
        (
            "tools/call",
            {"name": "echo"},
            {"content": [{"type": "resource", "resource": {"uri": PLAIN, "text": EMAIL}}]},
        ),
        ("tools/call", {"name": "echo"}, {"content": [{"type": "resource_link", "uri": PLAIN, "name": EMAIL}]}),
        ("prompts/get", {"name": "greet"}, {"messages": [{"role": "user", "content": text(EMAIL)["content"][0]}]}),
        ("resources/read", {"uri": "crm://people/1/card"}, {"contents": [{"uri": "crm://1", "text": EMAIL}]}),
        ("resources/list", {}, {"resources": [{"uri": "crm://1", "name": EMAIL}]}),
        ("completion/complete", {"ref": {"type": "ref/prompt", "name": "greet"}}, {"completion": {"values": [EMAIL]}}),
    ],
)
def test_every_kind_of_result_is_tokenized(door, crm, era, method, params, result):
    with playing(crm, {method: moves.result(result)}):
        original, seen = (Person(door, role, era=era).result(method, params) for role in ("admin", "operator"))
    assert EMAIL in json.dumps(original)
    assert labelled(seen) == json.loads(json.dumps(original).replace(EMAIL, "<EMAIL>"))


@pytest.mark.parametrize("member", ["requestState", "taskId", "progressToken"])
def test_no_member_of_a_final_result_escapes_by_its_name(door, crm, member):
    with playing(crm, {"tools/call": moves.result(text("done", **{member: EMAIL}))}):
        assert EMAIL not in json.dumps(Person(door).call("echo"))


def test_binary_data_is_left_alone(door, crm):
    image = {"content": [{"type": "image", "mimeType": "image/png", "data": "AAA/4111111111111111/AAA"}]}
    with playing(crm, {"tools/call": moves.result(image)}):
        assert Person(door).call("echo")["content"] == image["content"]


@pytest.mark.parametrize("era", ERAS)
def test_errors_are_tokenized(door, crm, era):
    person = Person(door, era=era)
    with playing(crm, {"tools/call": moves.error(-32000, f"No account for {EMAIL}", data={"ssn": RECORD["ssn"]})}):
        error = person.refusal("echo")
    assert labelled(error) == {"code": -32000, "message": "No account for <EMAIL>", "data": {"ssn": "<SSN>"}}
    with playing(crm, {"tools/list": moves.error(-32000, f"No account for {EMAIL}")}):
        (entry,) = person.list()["_meta"][UNAVAILABLE]
    assert labelled(entry["error"]).endswith("No account for <EMAIL>")


@pytest.mark.parametrize("era", ERAS)
def test_progress_and_logs_are_tokenized(door, crm, era):
    def chatter(request):
        progress = {"progressToken": request.meta["progressToken"], "progress": 1, "message": EMAIL}
        notes = {"progress": progress, "message": {"level": "error", "data": {"to": EMAIL}}}
        lines = [encoded({"jsonrpc": "2.0", "method": f"notifications/{k}", "params": v}) for k, v in notes.items()]
        request.stream([b"data: %b\n\n" % line for line in (*lines, request.envelope(text("done")))])

    meta = {"progressToken": "p"} | ({"io.modelcontextprotocol/logLevel": "info"} if era == "modern" else {})
    with playing(crm, {"tools/call": chatter}):
        *notes, _ = Person(door, era=era).start_call("echo", meta=meta)
    assert [labelled(note["params"]) for note in notes] == [
        {"progressToken": "p", "progress": 1, "message": "<EMAIL>"},
        {"level": "error", "data": {"to": "<EMAIL>"}},
    ]


@pytest.mark.parametrize("app", ERAS)
@pytest.mark.parametrize("era", ERAS)
def test_a_question_is_tokenized_and_its_answer_restored(door, era, app):
    person = Person(door, era=era, capabilities=CAN_ASK)
    questions, reply = person.converse(
        f"{app}_ask", {"text": EMAIL}, lambda asked: {"action": "accept", "content": {"answer": asked["message"]}}
    )
    token = questions[0]["message"]
    assert labelled(token) == "<EMAIL>"
    # A token that had reached the app would come back as a TEXT token.
    assert reply["result"]["structuredContent"]["answers"][0]["content"] == {"answer": token}


@pytest.mark.parametrize("app", ERAS)
def test_a_tasks_questions_and_result_are_tokenized(door, app):
    person = Person(door, capabilities=CAN_ASK | {"extensions": {"io.modelcontextprotocol/tasks": {}}})
    result = person.call(f"{app}_task_required", {"text": EMAIL})
    if app == "modern":
        task = {"taskId": result["taskId"]}
        result = eventually(lambda: (state := person.result("tasks/get", task)).get("inputRequests") and state)
    ((key, question),) = result["inputRequests"].items()
    token = question["params"]["message"]
    assert labelled(token) == "<EMAIL>"
    answer = {"inputResponses": {key: {"action": "accept", "content": {"answer": token}}}}
    if app == "modern":
        person.result("tasks/update", task | answer)
        result = eventually(lambda: person.result("tasks/get", task).get("result"))
    else:
        call = {"name": "legacy_task_required", "arguments": {"text": EMAIL}, "requestState": result["requestState"]}
        result = person.result("tools/call", call | answer)
    assert result["structuredContent"]["answer"]["content"] == {"answer": token}


def test_an_apps_own_state_is_hidden_from_the_caller_and_comes_back_whole(door, crm):
    person, state = Person(door), f"{EMAIL} [PII_EMAIL_abc]"
    with playing(crm, {"tools/call": moves.result({"resultType": "input_required", "requestState": state})}):
        ticket = person.call("echo")["requestState"]
    person.result("tools/call", {"name": "echo", "requestState": ticket})
    assert crm.received("tools/call")[-1].params["requestState"] == state
    assert EMAIL not in ticket


def test_a_subscription_by_token_reaches_the_resource_and_its_updates_are_tokenized(door):
    person, admin, uri = Person(door), Person(door, "admin"), f"test://template/{EMAIL}/data"
    hidden = echoed(person, uri, "modern_echo")
    stream = person.listen(resourceSubscriptions=[hidden])
    assert stream.messages[0]["params"]["notifications"] == {"resourceSubscriptions": [hidden]}
    assert admin.call("modern_announce", {"what": "updated", "uri": uri})["structuredContent"]["told"] == 1
    assert eventually(lambda: stream.messages[1:])[0]["params"]["uri"] == hidden != uri


def test_a_value_has_one_token_for_each_caller_and_scope(door):
    person = Person(door)
    token = echoed(person, EMAIL)
    assert [echoed(person, EMAIL), echoed(person, EMAIL, "bill")] == [token, token]
    assert len({token, echoed(person, EMAIL, "post"), echoed(Person(door), EMAIL)}) == 3


@pytest.mark.parametrize("era", ERAS)
def test_a_read_followed_by_a_write_loses_nothing(door, crm, billing, era):
    person = Person(door, era=era)
    record = RECORD | {"note": f'Mail "{EMAIL}"\\ today, José', "look-alike": "[PII_EMAIL_abc]", EMAIL: [1.5, None]}
    with playing(crm, {"tools/call": moves.result(text("see", structuredContent=record))}):
        seen = person.call("echo")["structuredContent"]
    assert labelled(seen["look-alike"]) == "<TEXT>"
    for app, name in ((crm, "echo"), (billing, "bill")):
        person.call(name, seen)
        assert sent(app) == record


def test_tokens_are_restored_in_prompts_completions_uris_and_meta(door, crm):
    person = Person(door)
    token = echoed(person, EMAIL)
    person.result("prompts/get", {"name": "greet", "arguments": {"to": token}}, meta={"for": token})
    request = crm.received("prompts/get")[-1]
    assert (request.params["arguments"], request.meta["for"]) == ({"to": EMAIL}, EMAIL)
    argument = {"name": "to", "value": token}
    person.result("completion/complete", {"ref": {"type": "ref/prompt", "name": "greet"}, "argument": argument})
    assert crm.received("completion/complete")[-1].params["argument"]["value"] == EMAIL
    uri = person.result("resources/list")["resources"][0]["uri"]
    assert person.result("resources/read", {"uri": uri})["contents"][0]["uri"] == uri != PLAIN
    request = crm.received("resources/read")[-1]
    assert (request.params["uri"], request.headers["mcp-name"]) == (PLAIN, PLAIN)


def test_a_header_that_mirrors_an_argument_is_restored_with_it(door):
    person = Person(door)
    token = echoed(person, EMAIL, "modern_echo")
    result = person.call("modern_routed", {"region": token}, headers={"Mcp-Param-Region": token})
    assert result["structuredContent"] == {"region": token}


def test_a_token_that_cannot_be_restored_stops_the_call_unsent(door, crm, web):
    person = Person(door)
    own, anothers = echoed(person, EMAIL), echoed(Person(door), EMAIL)
    damaged = [own[:-1], own[1:], own[:-3] + "]", own.lower(), own.replace("EMAIL", "PHONE")]
    for name, value in [("post", own), ("echo", anothers), *(("echo", each) for each in damaged)]:
        error = person.refusal(name, {"deep": [{"to": f"Dear {value},"}]})
        assert (error["code"], "not sent" in error["message"]) == (-32602, True), value
    reached = [request for app in (crm, web) for request in asked_by(app, person) if request.method == "tools/call"]
    assert len(reached) == 1
    assert person.events()[-1] == ("trust_enforcement", "tools/call", "crm/echo", "denied")


def test_a_token_does_not_get_a_uri_past_deny(door, crm):
    person = Person(door)
    assert person.error("resources/read", {"uri": echoed(person, DENIED)})["code"] == -32602
    assert "resources/read" not in [request.method for request in asked_by(crm, person)]


def test_a_token_does_not_get_a_denied_uri_listed(door):
    listed = [each["uri"] for each in Person(door).result("resources/list")["resources"] if "crm:" in each["uri"]]
    assert labelled(listed) == ["crm://people/<EMAIL>/card", "crm://people/<EMAIL>/guarded"]


def test_a_token_does_not_get_a_denied_uri_followed(door, crm):
    person = Person(door)
    with playing(crm, {"subscriptions/listen": moves.error(-32000)}):
        person.listen(resourceSubscriptions=[echoed(person, DENIED), echoed(person, PLAIN)])
    followed = [r.params["notifications"] for r in asked_by(crm, person) if r.method == "subscriptions/listen"]
    assert followed == [{"resourceSubscriptions": [PLAIN]}]


def test_a_token_does_not_get_a_uri_past_confirm(door, crm):
    person = Person(door, capabilities=CAN_ASK)
    person.post("resources/read", {"uri": echoed(person, GUARDED)})
    assert "resources/read" not in [request.method for request in asked_by(crm, person)]


def test_the_audit_log_counts_tokens_and_shows_an_operator_no_personal_data(door):
    person = Person(door)
    person.call("echo", {"to": echoed(person, EMAIL)})
    counted = person.events("action, target, count", category="pii")
    assert counted == [("tokenize", "crm/echo", 2), ("restore", "crm/echo", 1), ("tokenize", "crm/echo", 2)]
    admin = Person(door, "admin")
    admin.result("resources/read", {"uri": PLAIN})
    found = Person(door, "operator").http.get(door.origin + "/v1/audit", params={"actor": admin.name})
    assert [event["action"] for event in found.json()["events"]] == ["resources/read"]
    assert EMAIL not in found.text


@pytest.mark.parametrize("era", ERAS)
def test_tokens_pass_the_official_clients_check_of_the_output_schema(door, crm, era):
    async def call(role):
        async with official_client(Person(door, role), era) as client:
            schemas = {each.name: each.output_schema for each in (await client.list_tools()).tools}
            return schemas["strict"], (await client.call_tool("strict", {})).structured_content

    with playing(crm, {"tools/call": moves.result(text("see", structuredContent=RECORD))}):
        schema, seen = asyncio.run(call("developer"))
        assert asyncio.run(call("admin")) == (STRICT, RECORD)
    assert all(TOKEN.fullmatch(seen[name]) for name in RECORD)
    assert schema["required"] == STRICT["required"]


def test_tokens_outlive_a_restart_and_can_be_turned_off(door_for, puppet):
    app = puppet("echo")
    first = door_for({"app": app.config}, auth=KEYS)
    person = Person(first)
    token = echoed(person, EMAIL)
    first.stop()
    again = door_for({"app": app.config}, auth=KEYS, directory=first.directory)
    again.client(key=person.key).call("echo", {"to": token})
    assert sent(app) == {"to": EMAIL} != {"to": token}
    off = door_for({"app": app.config}, auth=KEYS, pii={"tokenize_responses": False})
    assert echoed(Person(off), EMAIL) == EMAIL

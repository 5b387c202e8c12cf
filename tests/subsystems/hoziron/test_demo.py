"""The demo fleet, as `fleetdoor serve --demo` runs it."""

import re

import jsonschema
import pytest

from tests.door import ANSWERED, UNAVAILABLE, Door
from tests.subsystems.hoziron.office import answer, audited, ended, refusal, script, start, states

EMAIL = "dana@example.com"
TOKEN = r"\[PII_EMAIL_\w+\]"


@pytest.fixture(scope="module")
def demo(tmp_path_factory, model):
    env = {"HOZIRON_MODEL": "scripted", "HOZIRON_MODEL_URL": model.url, "HOZIRON_MODEL_KEY": ""}
    door = Door(tmp_path_factory.mktemp("demo"), "--demo", "--listen", "127.0.0.1:0", env=env)
    try:
        for name, role in {"root": "admin", "dev": "developer"}.items():
            key = door.command("keys", "create", name, "--role", role, "--org", "acme").stdout.strip()
            setattr(door, role, door.client(key=key))
        yield door.wait_ready()
    finally:
        door.stop()


def test_every_app_answers_and_hoziron_has_its_five_tools(demo):
    listing = demo.admin.list()
    assert listing["_meta"][ANSWERED] == {"policies": 2, "claims": 4, "hoziron": 5}
    assert UNAVAILABLE not in listing["_meta"]
    tools = [tool for tool in listing["tools"] if tool["name"].startswith("hoziron_")]
    assert {tool["name"]: list(tool["inputSchema"]["properties"]) for tool in tools} == {
        "hoziron_registry": ["category", "name_filter"],
        "hoziron_audit": ["limit", "category", "actor", "since"],
        "hoziron_agent": ["agent", "message", "idempotency_key"],
        "hoziron_workflow": ["action", "workflow", "input", "run_id"],
        "hoziron_fnol": ["notice_text", "policy_number", "claimant_name", "date_of_loss"],
    }
    assert all(tool["outputSchema"]["properties"] for tool in tools)
    assert [tool["annotations"]["readOnlyHint"] for tool in tools] == [True, True, False, False, False]


def test_a_notice_becomes_a_claim_whose_email_only_an_admin_sees(demo):
    notice = {"policy_number": "POL-1001", "claimant_name": "Dana", "date_of_loss": "2026-03-14T09:30:00Z"}
    receipt = answer(demo.developer, "hoziron_fnol", notice_text=f"Hail. Write to {EMAIL} soon.", **notice)
    claim = receipt["answer"]
    assert re.fullmatch(rf"Hail\. Write to {TOKEN} soon\.", claim["notice"])
    assert {key: claim[key] for key in notice} == notice | {"date_of_loss": "2026-03-14"}
    assert answer(demo.developer, "claims_list", limit=1)["claims"] == [claim]
    assert answer(demo.admin, "claims_list", limit=1)["claims"] == [claim | {"notice": f"Hail. Write to {EMAIL} soon."}]
    actor = claim["opened_by"]
    assert audited(demo.admin, "tool_invocation", actor=actor)[-3:-1] == [
        (actor, "tools/call", "claims/claims_open", "ok"),
        (actor, "tools/call", "hoziron/hoziron_fnol", "ok"),
    ]
    assert audited(demo.admin, "agent_lifecycle", actor=actor)[-2:] == [
        (actor, "agent.start", "intake", "ok"),
        (actor, "agent.finish", "intake", "ok"),
    ]
    schema = next(tool["outputSchema"] for tool in demo.developer.list()["tools"] if tool["name"] == "hoziron_fnol")
    jsonschema.validate(receipt, schema)


def test_a_token_from_one_app_is_restored_on_its_way_through_hoziron_to_another(demo):
    token = answer(demo.developer, "policies_get", policy_number="POL-1003")["holder_email"]
    claim = answer(demo.developer, "hoziron_agent", agent="intake", message=f"Flood at {token}")["answer"]
    assert claim["notice"] == f"Flood at {token}"
    stored = answer(demo.admin, "claims_get", claim_id=claim["claim_id"])
    assert stored["notice"] == "Flood at tobias.wrenfield@example.com"


def test_a_model_agent_completes_a_two_tool_task(demo):
    message = script(
        {"tool": "policies_get", "arguments": {"policy_number": "POL-1002"}},
        {"tool": "claims_open", "arguments": {"notice": "Roof", "policy_number": "POL-1002"}},
        {"say": "Opened."},
    )
    assert answer(demo.developer, "hoziron_agent", agent="adjuster", message=message) == {
        "agent": "adjuster",
        "answer": "Opened.",
        "tools_called": ["policies_get", "claims_open"],
        "missing_tools": [],
    }
    (claim,) = answer(demo.developer, "claims_list", limit=1)["claims"]
    assert (claim["notice"], claim["policy_number"]) == ("Roof", "POL-1002")
    assert audited(demo.admin, "model_interaction", actor="dev") == [("dev", "model.request", "scripted", "ok")] * 3


def test_a_model_is_not_shown_a_bound_that_breaks_a_grammar(demo, model):
    answer(demo.admin, "hoziron_agent", agent="adjuster", message=script({"say": "Hello."}))
    (offered,) = [tool["function"] for tool in model.requests[-1]["tools"] if tool["function"]["name"] == "claims_open"]
    assert re.findall(r"maxLength': (\d+)", str(offered)) == ["200", "200"]  # not the notice's 20,000


def test_the_workflow_opens_a_claim_only_for_an_active_policy(demo):
    active = ended(demo.admin, start(demo.admin, "covered-claim", policy_number="POL-1001", notice_text="Dent"))
    assert answer(demo.admin, "claims_get", claim_id=active["output"]["claim_id"])["notice"] == "Dent"
    lapsed = ended(demo.admin, start(demo.admin, "covered-claim", policy_number="POL-1004", notice_text="Dent"))
    assert (lapsed["output"], states(lapsed)) == (
        {"policy_status": "lapsed"},
        {"policy": "completed", "claim": "not_run"},
    )


def test_the_registry_lists_everything_and_filters(demo):
    def listed(**filters):
        entries = answer(demo.developer, "hoziron_registry", **filters)["entries"]
        return [f"{entry['category']}/{entry['name']} {entry['status']}" for entry in entries]

    assert listed() == [
        "agents/intake ready",
        "agents/adjuster ready",
        "competencies/claims-handling ready",
        "skills/policy-lookup ready",
        "skills/claim-filing ready",
        "integrations/policies ready",
        "integrations/claims ready",
        "integrations/hoziron ready",
        "workflows/covered-claim ready",
    ]
    assert listed(category="skills", name_filter="CLAIM") == ["skills/claim-filing ready"]


def test_the_audit_log_is_for_admins_and_operators_and_can_be_filtered(demo):
    assert "hoziron_audit" not in demo.developer.names()
    assert demo.developer.error("tools/call", {"name": "hoziron_audit"})["code"] == -32602
    newer, older = answer(demo.admin, "hoziron_audit", limit=2, since="2020-01-01")["events"]
    assert newer["seq"] == older["seq"] + 1
    assert answer(demo.admin, "hoziron_audit", since="2999-01-01T00:00:00+02:00") == {"events": []}
    assert answer(demo.admin, "hoziron_audit", actor="nobody&limit=1") == {"events": []}


@pytest.mark.parametrize(
    ("tool", "arguments", "told"),
    [
        ("hoziron_agent", {"agent": "x", "message": "hi"}, "there is no agent 'x'; choose from: intake, adjuster"),
        ("hoziron_registry", {"category": "x"}, "'agents', 'competencies', 'skills', 'integrations', 'workflows' or"),
        ("hoziron_audit", {"category": "x"}, "'agent_lifecycle', 'model_interaction', 'tool_invocation'"),
        ("hoziron_audit", {"limit": 501}, "less than or equal to 500"),
        ("hoziron_audit", {"since": "today"}, "since 'today' is not an ISO-8601 date; write one such as 2026-03-14"),
        ("hoziron_fnol", {"notice_text": "x", "date_of_loss": "2026-02-30"}, "'2026-02-30' is not an ISO-8601 date"),
        ("hoziron_fnol", {"notice_text": " "}, "notice_text is blank"),
        ("hoziron_workflow", {"action": "x"}, "'list', 'start' or 'status'"),
        ("hoziron_workflow", {"action": "start"}, "name a workflow; choose from: covered-claim"),
        ("hoziron_workflow", {"action": "start", "workflow": "x"}, "no workflow 'x'; choose from: covered-claim"),
        (
            "hoziron_workflow",
            {"action": "start", "workflow": "covered-claim"},
            "input lacks policy_number, notice_text",
        ),
        ("hoziron_workflow", {"action": "status"}, "status needs the run_id"),
        ("hoziron_workflow", {"action": "status", "run_id": "x"}, "there is no run 'x'"),
    ],
)
def test_bad_input_is_named_with_the_valid_choices(demo, tool, arguments, told):
    assert told in refusal(demo.admin, tool, **arguments)

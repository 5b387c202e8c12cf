"""An app with `delegate = true` acts for its caller, with that caller's rights and no more."""

import json
import stat
from pathlib import Path

import httpx
import pytest

from gateway.doors.delegation import MAX_DEPTH
from tests.door import Client, eventually, write_config
from tests.guards.people import CAN_ASK, KEYS, Person, asked_by, playing, rows
from tests.puppet import text

ROLES = {"developer": {"deny": ["files/erase"], "confirm": ["files/move"]}}


@pytest.fixture(scope="module")
def agent(module_puppet):
    return module_puppet("act", launched=True)


@pytest.fixture(scope="module")
def rival(module_puppet):
    return module_puppet("rival", launched=True)


@pytest.fixture(scope="module")
def files(module_puppet):
    return module_puppet("read", "erase", "move", launched=True)


@pytest.fixture(scope="module")
def door(module_door_for, agent, rival, files):
    shared = {"pii_scope": "office"}
    apps = {"agent": agent.config | shared | {"delegate": True}, "files": files.config | shared}
    return module_door_for(apps | {"rival": rival.config | {"delegate": True}}, auth=KEYS, roles=ROLES).wait_ready()


class Inside(Client):
    """A client on the socket that the door named to an app."""

    def __init__(self, app, token=None, **options):
        env = app.processes[-1].env
        super().__init__("http://localhost/mcp", **options)
        headers = {"Authorization": f"Bearer {token or env['FLEETDOOR_APP_KEY']}"}
        self.http = httpx.Client(transport=httpx.HTTPTransport(uds=env["FLEETDOOR_DOOR"]), headers=headers, timeout=30)

    def send(self, path, body):
        return self.http.post("http://localhost" + path, json=body)

    def renew(self, grant):
        return self.send("/v1/delegation", {"grant": grant})


def handed(agent, person):
    """The token and the grant that the agent gets with a call."""
    person.call("act")
    headers = agent.received("tools/call")[-1].headers
    return headers["x-fleetdoor-token"], headers["x-fleetdoor-grant"]


def test_the_token_carries_the_callers_identity_rights_and_record(door, agent, files):
    person = Person(door, org="acme")
    token, grant = handed(agent, person)
    told = agent.received("tools/call")[-1].headers
    assert (told["x-fleetdoor-depth"], told["x-user-trusted"]) == ("0", "false")
    assert person.key not in token + grant
    inside = Inside(agent, token)
    assert inside.names() == person.names() == ["act", "read", "move", "rival"]
    assert "dana@" not in json.dumps(inside.call("read", {"to": "dana@example.com"}))
    assert asked_by(files, person)[-1].headers["x-org-id"] == "acme"
    assert inside.error("tools/call", {"name": "erase"})["code"] == -32602
    assert person.events("target, outcome", action="tools/call")[1:] == [
        ("files/read", "ok"),
        ("files/erase", "denied"),
    ]
    assert inside.http.get("http://localhost/v1/audit").status_code == 403


def test_only_a_delegate_gets_credentials_and_only_with_calls(door, agent, files):
    person = Person(door, headers={"X-Fleetdoor-Token": "forged", "X-User-Trusted": "true"})
    person.list()
    person.call("read")
    for request in asked_by(agent, person) + asked_by(files, person):
        assert [name for name in request.headers if name.startswith(("x-fleetdoor", "x-user-trusted"))] == []
    assert {"FLEETDOOR_DOOR", "FLEETDOOR_APP_KEY"}.isdisjoint(files.processes[-1].env)
    assert stat.S_IMODE(Path(agent.processes[-1].env["FLEETDOOR_DOOR"]).stat().st_mode) == 0o600


def test_each_credential_works_only_where_it_belongs(door, agent):
    person = Person(door, "admin")
    token, grant = handed(agent, person)
    for credential in (token, grant, agent.processes[-1].env["FLEETDOOR_APP_KEY"]):
        assert door.client(key=credential).post("tools/list").status_code == 401
    for credential in (person.key, grant, token[:-2], "x"):
        assert Inside(agent, credential).post("tools/list").status_code == 401
    assert Inside(agent).names() == []
    assert Inside(agent).error("tools/call", {"name": "read"})["code"] == -32602


def test_a_grant_gives_a_new_token_to_its_own_app_alone(door, agent, rival):
    person = Person(door)
    token, grant = handed(agent, person)
    renewed = Inside(agent).renew(grant).json()
    assert renewed["expires_in"] == 300
    assert Inside(agent, renewed["token"]).names() == person.names()
    refused = [Inside(rival).renew(grant), Inside(agent, token).renew(grant), Inside(agent).renew(token)]
    refused.append(person.http.post(door.origin + "/v1/delegation", json={"grant": grant}))
    assert [response.status_code for response in refused] == [403] * 4


def test_a_refused_renewal_or_report_is_in_the_audit_log(door, rival):
    person = Person(door)
    assert person.http.post(door.origin + "/v1/audit", json={}).status_code == 403
    assert Inside(rival).renew("not a grant").status_code == 403
    for actor in (person.name, "app:rival"):
        eventually(lambda actor=actor: rows(door.directory, actor=actor, category="trust_enforcement"), timeout=2)


@pytest.mark.parametrize("end", ["revoked", "expired"])
def test_tokens_grants_and_streams_end_with_the_callers_key(door, agent, end):
    person = Person(door, life=2 if end == "expired" else None)
    token, grant = handed(agent, person)
    inside = Inside(agent, token)
    with inside.http.stream("POST", **inside.request("subscriptions/listen", {"notifications": {}})) as stream:
        assert stream.status_code == 200
        if end == "revoked":
            person.revoke()
        stream.read()
    assert (inside.post("tools/list").status_code, Inside(agent).renew(grant).status_code) == (401, 403)


def test_an_app_cannot_approve_a_call_for_the_person(door, agent, files):
    person = Person(door)
    inside = Inside(agent, handed(agent, person)[0], capabilities=CAN_ASK)
    assert inside.error("tools/call", {"name": "move"})["code"] == -31001
    assert "tools/call" not in [request.method for request in asked_by(files, person)]


def test_apps_act_for_a_caller_only_so_deep(door, agent):
    person = client = Person(door)
    while "result" in (reply := client.post("tools/call", {"name": "act"}).json()):
        client = Inside(agent, agent.received("tools/call")[-1].headers["x-fleetdoor-token"])
    assert (reply["error"]["code"], f"at most {MAX_DEPTH} deep" in reply["error"]["message"]) == (-31001, True)
    calls = [request for request in asked_by(agent, person) if request.method == "tools/call"]
    assert [int(request.headers["x-fleetdoor-depth"]) for request in calls] == list(range(MAX_DEPTH))


@pytest.mark.parametrize("beside", ["", " and [PII_ is how tokens start"])
def test_a_token_that_the_agent_passes_on_stays_the_callers_own(door, agent, files, beside):
    def relay(request):
        found = Inside(agent, request.headers["x-fleetdoor-token"]).call("read", {"to": "dana@example.com"})
        return text(found["structuredContent"]["arguments"]["to"] + beside)

    person = Person(door)
    with playing(agent, {"tools/call": relay}):
        words = person.call("act")["content"][0]["text"]
    assert "dana@" not in words
    person.call("read", {"to": words})
    assert files.received("tools/call")[-1].params["arguments"] == {"to": "dana@example.com" + beside}


def test_an_app_reports_its_own_events_in_the_callers_name(door, agent):
    person = Person(door)
    inside = Inside(agent, handed(agent, person)[0])
    report = {"category": "model_interaction", "action": "complete", "target": "small-model", "duration_ms": 1.5}
    assert inside.send("/v1/audit", report | {"actor": "root"}).status_code == 204
    last = ("model_interaction", "complete", "small-model", "ok", 1500)
    for bad in ({"category": "tool_invocation"}, {"action": "a\n"}, {"duration_ms": -1}, {"target": 1}):
        assert inside.send("/v1/audit", report | bad).status_code == 400
    assert inside.send("/v1/audit", report | {"target": "x" * 70_000}).status_code == 413
    assert person.events("category, action, target, outcome, duration")[1:] == [last]


def test_a_grant_outlives_a_restart_but_not_the_apps_right_to_delegate(door_for, puppet):
    agent = puppet("act", launched=True)
    apps = {"agent": agent.config | {"delegate": True}}
    first = door_for(apps, auth=KEYS)
    _, grant = handed(agent, Person(first))
    first.stop()
    door = door_for(apps, auth=KEYS, directory=first.directory).wait_ready()
    inside = Inside(agent, Inside(agent).renew(grant).json()["token"])
    assert inside.names() == ["act"]
    write_config(door.directory, {"agent": agent.config}, auth=KEYS)
    eventually(lambda: inside.post("server/discover").status_code == 401)

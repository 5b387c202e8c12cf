"""What an app says when it is met may be meant for one caller, and may not stay true."""

import pytest

from tests.door import ANSWERED, MODERN, Client, eventually
from tests.federation.reading import outages
from tests.puppet import moves
from tests.scale.callers import KEYS, new_key

each_era = pytest.mark.parametrize("era", ["modern", "legacy"])


def keeps_no_session(app, instructions=lambda request: ""):
    def greet(request):
        versions = {"supportedVersions": [MODERN], "protocolVersion": app.revision}
        return versions | {"capabilities": app.capabilities, "instructions": instructions(request)}

    app.on["server/discover" if app.era == "modern" else "initialize"] = greet
    app.on["notifications/initialized"] = moves.status(202)
    app.on["tools/list"] = moves.result({"tools": []})


def told(client):
    return client.result("server/discover").get("instructions", "").removeprefix("## app\n")


@each_era
@pytest.mark.parametrize("header", ["x-user-id", "x-tenant"])
def test_instructions_that_one_caller_got_reach_no_other(puppet, door_for, era, header):
    app = puppet(era=era, launched=True)
    keeps_no_session(app, lambda request: f"For {request.headers.get(header, 'anyone')}")
    door = door_for({"app": app.config | {"lazy": True, "forward_headers": ["X-Tenant"]}}, auth=KEYS)
    name, key = new_key(door)
    first = Client(door.url, key=key, headers={"X-Tenant": "acme"})
    other = Client(door.url, key=key) if header == "x-tenant" else Client(door.url, key=new_key(door)[1])
    first.list()
    assert eventually(lambda: told(other)) == "For anyone"
    assert told(first) == f"For {'acme' if header == 'x-tenant' else name}"


@each_era
def test_an_app_that_no_longer_has_prompts_has_answered(puppet, door_for, era):
    app = puppet(era=era, launched=True)
    keeps_no_session(app)
    app.capabilities = {"tools": {}, "prompts": {}}
    app.on["prompts/list"] = moves.error(-32601)
    door = door_for({"app": app.config | {"lazy": True}})
    assert outages(door.result("prompts/list")) == {"app": "error"}
    app.capabilities = {"tools": {}}
    listed = door.result("prompts/list")
    assert (listed["_meta"][ANSWERED], outages(listed)) == ({"app": 0}, {})


@each_era
def test_an_app_that_has_gained_prompts_is_named_when_it_fails_to_list_them(puppet, door_for, era):
    app = puppet(era=era, launched=True)
    keeps_no_session(app)
    app.on["prompts/list"] = moves.error(-32603)
    door = door_for({"app": app.config | {"lazy": True}})
    assert door.result("prompts/list")["_meta"][ANSWERED] == {"app": 0}
    app.capabilities = {"tools": {}, "prompts": {}}
    listed = door.result("prompts/list")
    assert (listed["_meta"][ANSWERED], outages(listed)) == ({}, {"app": "error"})

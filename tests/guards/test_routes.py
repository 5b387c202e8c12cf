"""Every route of the running server, with every verb and every kind of bad credential."""

import re

import httpx
import pytest

from gateway.console import OPEN_PAGES
from gateway.console.routes import ROUTERS
from tests.door import eventually
from tests.guards.people import KEYS, Person

VERBS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE")
WELL_KNOWN = "/.well-known/oauth-protected-resource"
MCP_PATHS = [base + view + slash for base in ("/v1/mcp", "/mcp") for view in ("", "/ide") for slash in ("", "/")]

# All that may be had without a credential. A new entry is a decision about security.
PROBES = ("/healthz", "/readyz")
SCRIPTS = ("main.js", "dom.js", "door.js", "apps.js", "tools.js", "trial.js", "form.js", "audit.js")
SIGN_IN_PAGES = ("/console", *(f"/console/{name}" for name in ("", "console.css", "icon.svg", *SCRIPTS)))
DOCUMENTS = (WELL_KNOWN, *(WELL_KNOWN + path for path in MCP_PATHS), *SIGN_IN_PAGES)

OTHER_PATHS = (
    *("/metrics", "/v1/manifest", "/v1/openapi.json", "/v1/status", "/console", "/console/", "/console/x"),
    *("/v1/shop", "/v1/shop/", "/v1/shop/orders/1", "/v1/shop/healthz"),
    *("/", "/nothing", "/docs", "/redoc", "/openapi.json", "/v1/mcp/no-such-view", "//mcp", "/MCP", "/%6dcp"),
    *("/healthz/", "/healthz/x", "/healthz/%2e%2e/mcp", "/readyz;x", "/x/healthz"),
    *(WELL_KNOWN + "/x", WELL_KNOWN + "/%2e%2e/%2e%2e/v1/audit", "/.well-known/openid-configuration"),
)


def paths():
    declared = [re.sub(r"{[^}]*}", "x", route.path) for router in ROUTERS for route in router.routes]
    assert "/v1/audit" in declared
    return sorted({*declared, *MCP_PATHS, *OTHER_PATHS, *PROBES, *DOCUMENTS, *OPEN_PAGES})


@pytest.fixture(scope="module")
def shop(module_puppet):
    return module_puppet("buy")


@pytest.fixture(scope="module")
def door(module_door_for, shop):
    return module_door_for({"shop": shop.config | {"http_prefix": "/v1/shop"}}, auth=KEYS, views={"ide": {}})


def lapsed_key(door, how):
    """One that the door has accepted, and so may remember."""
    person = Person(door, "admin", life=1.5 if how == "expired" else None)
    assert person.names() == ["buy"]
    if how == "revoked":
        person.revoke()
    eventually(lambda: person.post("server/discover").status_code != 200, timeout=5)
    return person.key


@pytest.mark.parametrize("credential", ["missing", "wrong", "expired", "revoked"])
def test_every_route_that_is_not_open_refuses_a_bad_credential(door, shop, credential):
    key = {"missing": None, "wrong": "fd_" + "0" * 64}.get(credential, "")
    key = lapsed_key(door, credential) if key == "" else key
    asked = len(shop.received("tools/call"))
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "buy"}}
    let_in = set()
    with httpx.Client(headers={"Authorization": f"Bearer {key}"} if key else {}, trust_env=False) as http:
        for path in paths():
            for verb in VERBS:
                response = http.request(verb, door.origin + path, json=call)
                if response.status_code != 401:
                    let_in.add((verb, path))
                    continue
                assert response.headers["www-authenticate"].startswith("Bearer resource_metadata=")
                assert verb == "HEAD" or response.json()["error"]["code"] == -31401
    probes = {(verb, path) for verb in VERBS for path in PROBES}
    assert let_in == probes | {(verb, path) for verb in ("GET", "HEAD") for path in DOCUMENTS}
    assert len(shop.received("tools/call")) == asked


def test_a_good_key_gets_past_authentication_on_every_route(door):
    admin = Person(door, "admin")
    assert [path for path in paths() if admin.http.get(door.origin + path).status_code == 401] == []
    for path in MCP_PATHS:
        admin.url = door.origin + path
        assert admin.names() == ["buy"]


def test_the_probes_tell_a_status_alone(door):
    door.wait_ready()
    assert [door.http.get(door.origin + path).json() for path in PROBES] == [{"status": "alive"}, {"status": "ready"}]


def test_the_challenge_leads_to_the_document_of_that_resource(door):
    challenge = door.http.post(door.origin + "/mcp/ide").headers["www-authenticate"]
    assert challenge == f'Bearer resource_metadata="{door.origin}{WELL_KNOWN}/mcp/ide"'
    document = door.http.get(challenge.split('"')[1]).json()
    assert (document["resource"], document["bearer_methods_supported"]) == (door.origin + "/mcp/ide", ["header"])
    wrong = door.client(key="fd_wrong").post("tools/list")
    assert wrong.headers["www-authenticate"].endswith(', error="invalid_token"')

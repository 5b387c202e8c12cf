"""Against a real OpenID provider, and the official Python client."""

import asyncio
import socket

import httpx
import pytest
from mcp import Client
from mcp.client.oauth import BrowserAuth

from gateway.config.schema import Oidc
from gateway.oauth.verifier import Verifier
from gateway.protocol.calls import Caller
from tests.door import UNAVAILABLE
from tests.oauth import provider
from tests.oauth.people import login
from tests.oauth.servers import CLIENT_ID, CLIENT_SECRET, App, claims_of

pytestmark = [pytest.mark.outside, pytest.mark.anyio]

CLAIMS = {"role_claim": "realm.groups", "role_map": {"engineers": "developer"}, "org_claim": "tenant"}


@pytest.fixture(scope="module")
def issuer_url():
    with provider.running() as url:
        yield url


@pytest.fixture
def app(issuer_url):
    with App(issuer_url) as app:
        yield app


def token_for(issuer_url, resource):
    form = {"grant_type": "client_credentials", "client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}
    return httpx.post(f"{issuer_url}/token", data=form | {"resource": resource}, trust_env=False).json()["access_token"]


async def test_the_providers_token_gives_a_caller(issuer_url):
    token = token_for(issuer_url, "urn:door")
    verifier = Verifier(Oidc(issuer=issuer_url, audience="urn:door", **CLAIMS))
    assert await verifier.verify(token) == (Caller(CLIENT_ID, ("developer",), "acme"), claims_of(token)["exp"])
    await verifier.close()


async def test_the_official_client_signs_in_by_itself(issuer_url, app, door_for):
    with socket.create_server(("127.0.0.1", 0)) as free:
        listen = f"127.0.0.1:{free.getsockname()[1]}"
    oauth = {
        "grant": "client_credentials",
        "issuer": issuer_url,
        "client_id": CLIENT_ID,
        "client_secret": CLIENT_SECRET,
    }
    oidc = {"issuer": issuer_url, "audience": f"http://{listen}/v1/mcp", "scopes": ["read"]} | CLAIMS
    apps = {"remote": {"url": app.url, "oauth": oauth, "identity": True}}
    door = door_for(apps, server={"listen": listen}, auth={"mode": "oidc", "oidc": oidc})
    visits = []

    async def open_url(url):
        visits.append(asyncio.create_task(asyncio.to_thread(provider.sign_in, url)))

    async with asyncio.timeout(30), Client(door.url, auth=BrowserAuth("test", open_url=open_url)) as client:
        assert (await client.call_tool("whoami", {})).content[0].text == CLIENT_ID
    assert await asyncio.gather(*visits) == [None]
    told = app.requests[-1].headers
    assert (told["x-user-id"], told["x-user-roles"], told["x-org-id"]) == ("ada", "developer", "acme")
    [apps_token] = app.tokens
    assert door.client(key=apps_token).post("tools/list").status_code == 401


def test_login_registers_and_its_refresh_tokens_rotate(tmp_path, app, door_for):
    apps = {"remote": {"url": app.url, "oauth": {"grant": "authorization_code"}}}
    doors = [door_for(apps, directory=tmp_path) for _ in range(2)]
    assert [entry["reason"] for entry in doors[0].list()["_meta"][UNAVAILABLE]] == ["unauthorized"]
    done = login(tmp_path, visit=provider.sign_in)
    assert done == (0, "\nSigned in to remote. A running door picks this up by itself.\n", "")
    for _ in range(3):
        assert [door.call("whoami")["content"][0]["text"] for door in doors] == ["ada", "ada"]
        app.revoked.update(app.tokens)
    assert len(app.tokens) == 3

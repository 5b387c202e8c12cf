"""OAuth toward a REST service: its document, its tools, its prefix and the weave."""

import pytest

from tests.door import UNAVAILABLE
from tests.oauth.servers import AUDIENCE, CLIENT_ID, CLIENT_SECRET, Server, claims_of

CLIENT = {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}
PATH = "/v1/shop/me"
DOCUMENT = {
    "openapi": "3.1.0",
    "info": {"title": "shop", "version": "1"},
    "paths": {PATH: {"post": {"operationId": "me", "responses": {"200": {"description": "The subject"}}}}},
}


class Shop(Server):
    def __init__(self):
        super().__init__()
        self.revoked = set()
        self.served = []  # the body of each request that got past the token check
        self.routes = {
            "/openapi.json": self._guarded(lambda token, _: (200, DOCUMENT)),
            PATH: self._guarded(self._me),
        }

    def _guarded(self, route):
        def serve(request):
            token = request.headers.get("authorization", "").removeprefix("Bearer ")
            if not token or token in self.revoked or claims_of(token)["aud"] != self.origin:
                return 401, {"error": f"{token} is no good"}, {"WWW-Authenticate": "Bearer"}
            return route(token, request)

        return serve

    def _me(self, token, request):
        self.served.append(request.body)
        return 200, {"sub": claims_of(token)["sub"]}

    def revoke_all(self):
        sent = (request.headers.get("authorization", "") for request in self.requests)
        self.revoked.update(line.removeprefix("Bearer ") for line in sent)


@pytest.fixture
def shop():
    with Shop() as shop:
        yield shop


def app_of(shop, **oauth):
    return {"openapi": f"{shop.origin}/openapi.json", "http_prefix": "/v1/shop", "oauth": CLIENT | oauth}


@pytest.fixture
def door(issuer, shop, door_for):
    return door_for({"shop": app_of(shop, grant="client_credentials", issuer=issuer.url)})


def test_each_way_to_a_service_replaces_a_revoked_token_and_runs_once(shop, door):
    assert door.names() == ["me"]
    shop.revoke_all()
    assert door.call("me")["structuredContent"] == {"sub": CLIENT_ID}
    shop.revoke_all()
    assert door.http.post(door.origin + PATH, content=b"small").json() == {"sub": CLIENT_ID}
    shop.revoke_all()
    assert list(door.http.get(f"{door.origin}/v1/openapi.json").json()["paths"]) == [PATH]
    assert shop.served == [b"", b"small"]


def test_a_streamed_body_is_not_sent_twice_and_the_next_request_has_a_new_token(shop, door):
    assert door.names() == ["me"]
    shop.revoke_all()
    body = bytes(100_000)
    refused = door.http.post(door.origin + PATH, content=body)
    assert (refused.status_code, refused.json()["error"]["data"][UNAVAILABLE][0]["reason"]) == (502, "unauthorized")
    assert door.http.post(door.origin + PATH, content=body).json() == {"sub": CLIENT_ID}
    assert shop.served == [body]


def test_a_service_that_repeats_a_refused_token_does_not_show_it_to_callers(shop, door):
    shop.routes[PATH] = lambda request: (401, {"error": request.headers["authorization"]})
    told = [door.post("tools/call", {"name": "me"}).text, door.http.post(door.origin + PATH).text]
    assert ["answered HTTP 401" in text for text in told] == [True, True]
    tokens = [request.headers["authorization"].split()[1] for request in shop.asked(PATH)]
    assert [token for token in tokens if token[:60] in "".join(told) + door.output] == []


def test_a_document_on_another_origin_is_read_without_the_token(issuer, shop, door_for):
    with Server() as shelf:
        shelf.routes["/shop.json"] = lambda _: (200, DOCUMENT)
        app = app_of(shop, grant="client_credentials", issuer=issuer.url)
        door = door_for({"shop": app | {"openapi": f"{shelf.origin}/shop.json", "base_url": shop.origin}})
        assert door.call("me")["structuredContent"] == {"sub": CLIENT_ID}
        assert door.http.post(door.origin + PATH).json() == {"sub": CLIENT_ID}
        assert {request.headers.get("authorization") for request in shelf.requests} == {None}


def test_a_service_acts_as_each_caller_by_its_tools_and_under_its_prefix(issuer, shop, door_for):
    auth = {"mode": "oidc", "oidc": {"issuer": issuer.url, "audience": AUDIENCE}}
    door = door_for({"shop": app_of(shop, grant="token_exchange")}, auth=auth)
    for person in ("ada", "bob") * 2:
        token = issuer.mint(sub=person, roles=["admin"])
        assert door.client(key=token).call("me")["structuredContent"] == {"sub": person}
        passed = door.http.post(door.origin + PATH, headers={"Authorization": f"Bearer {token}"})
        assert passed.json() == {"sub": person}
        assert [request for request in shop.requests if token in str(request.headers)] == []

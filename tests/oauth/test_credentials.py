import asyncio
import time

import pytest

from gateway.protocol.calls import NOBODY, Call
from tests.oauth.asking import bearer, call_with, outage_of, until
from tests.oauth.servers import AUDIENCE, CLIENT_ID, CLIENT_SECRET, EXCHANGE, claims_of

pytestmark = pytest.mark.anyio

CLIENT = {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}
ACCESS_TOKEN = "urn:ietf:params:oauth:token-type:access_token"


@pytest.fixture
def as_door(issuer, configure, credentials_for):
    def make(url=None, **oauth):
        oauth = {"grant": "client_credentials", "issuer": issuer.url} | CLIENT | oauth
        return credentials_for(configure(oauth, url) if url else configure(oauth))

    return make


@pytest.fixture
def exchange(issuer, configure, credentials_for):
    auth = {"mode": "oidc", "oidc": {"issuer": issuer.url, "audience": AUDIENCE}}
    return credentials_for(configure({"grant": "token_exchange"} | CLIENT, auth=auth))


async def test_many_calls_share_one_token_made_for_the_app(issuer, app, as_door):
    credentials = as_door(app.url + "?key=hush", scopes=["read", "write"], audience="books")
    tokens = {*await asyncio.gather(*(bearer(credentials) for _ in range(50))), await bearer(credentials)}
    assert [claims_of(token)["sub"] for token in tokens] == [CLIENT_ID]
    assert [request.form for request in issuer.asked("/token")] == [
        {"grant_type": "client_credentials", "resource": app.url, "scope": "read write", "audience": "books"}
    ]


async def test_token_url_replaces_discovery(issuer, as_door):
    await bearer(as_door(issuer="", token_url=f"{issuer.origin}/token"))
    assert [request.path for request in issuer.requests] == ["/token"]


async def test_the_secret_goes_in_the_body_if_the_issuer_takes_it_only_there(issuer, as_door):
    issuer.metadata["token_endpoint_auth_methods_supported"] = ["client_secret_post"]
    await bearer(as_door())
    [request] = issuer.asked("/token")
    assert (request.form["client_secret"], request.headers["authorization"]) == (CLIENT_SECRET, None)


async def test_a_token_is_renewed_as_its_life_ends(issuer, as_door):
    issuer.life = "0.4"
    credentials = as_door()
    first = await bearer(credentials)

    async def renewed():
        return await bearer(credentials) != first

    await until(renewed)
    assert len(issuer.grants) == 2


async def test_a_token_that_cannot_be_renewed_serves_until_it_expires(issuer, as_door):
    issuer.life = 4
    credentials = as_door()
    first = await bearer(credentials)
    issuer.down = True

    async def renewal_failed():
        assert await bearer(credentials) == first
        return len(issuer.grants) > 1

    await until(renewal_failed)


async def test_calls_rejected_together_share_one_new_token(issuer, as_door):
    credentials, early, late = as_door(), call_with(), call_with()
    old = await bearer(credentials, early)
    await bearer(credentials, late)
    assert credentials.rejected(early)
    new = await bearer(credentials, early)
    assert credentials.rejected(late)
    assert await bearer(credentials, late) == new != old
    assert len(issuer.grants) == 2


async def test_an_app_that_rejects_every_token_cannot_flood_the_issuer(issuer, as_door):
    credentials, call, retries = as_door(), call_with(), []
    for _ in range(10):
        await bearer(credentials, call)
        retries.append(credentials.rejected(call))
    assert retries == [True] * 3 + [False] * 7
    assert len(issuer.grants) == 4


async def test_a_wrong_secret_is_named_but_not_shown(issuer, as_door):
    credentials = as_door(client_secret="mistyped-secret")
    message = f"{issuer.origin} refused a token (invalid_client); check oauth.client_id and oauth.client_secret"
    assert {await outage_of(credentials) for _ in range(5)} == {("unauthorized", message)}
    assert len(issuer.grants) == 1


async def test_an_issuer_that_is_down_is_unreachable(issuer, as_door):
    issuer.server_close()
    reason, message = await outage_of(as_door())
    assert reason == "unreachable"
    assert message.startswith(f"{issuer.origin} cannot be reached")


@pytest.mark.parametrize(
    "answer",
    [
        {"access_token": None},
        {"access_token": "a\r\nX-User-Id: root"},
        {"access_token": "a" * 20000},
        {"access_token": 7},
        {"token_type": "DPoP"},
        {"issued_token_type": "urn:ietf:params:oauth:token-type:refresh_token"},
    ],
)
async def test_only_a_bearer_token_that_fits_a_header_is_used(issuer, as_door, answer):
    issuer.answer = answer
    message = f"{issuer.origin} sent no usable bearer token; check the app's oauth settings"
    assert await outage_of(as_door()) == ("unauthorized", message)


async def test_the_secret_follows_no_redirect(issuer, app, as_door):
    issuer.routes["/token"] = lambda _: (307, {"error": CLIENT_SECRET}, {"Location": app.url})
    message = f"{issuer.origin} refused a token (HTTP 307); check the app's oauth settings"
    assert await outage_of(as_door()) == ("unauthorized", message)
    assert app.requests == []


async def test_a_call_that_is_cancelled_does_not_fail_the_others(issuer, as_door):
    issuer.gate.clear()
    credentials = as_door()
    leaving, staying = (asyncio.create_task(bearer(credentials)) for _ in range(2))
    await until(lambda: issuer.grants)
    leaving.cancel()
    issuer.gate.set()
    assert claims_of(await staying)["sub"] == CLIENT_ID
    assert len(issuer.grants) == 1


async def test_each_callers_token_is_exchanged_once(issuer, app, exchange):
    tokens = [issuer.mint(sub="ada"), issuer.mint(sub="bob"), issuer.mint(sub="ada", scope="less")]
    given = [await bearer(exchange, call_with(token)) for token in tokens * 2]
    assert [claims_of(token)["sub"] for token in given[:3]] == ["ada", "bob", "ada"]
    assert given[:3] == given[3:] and len({*given, *tokens}) == 6
    fixed = {"grant_type": EXCHANGE, "subject_token_type": ACCESS_TOKEN, "requested_token_type": ACCESS_TOKEN}
    assert [request.form for request in issuer.asked("/token")] == [
        fixed | {"resource": app.url, "subject_token": token} for token in tokens
    ]


async def test_a_rejection_drops_only_that_callers_token(issuer, exchange):
    ada, bob = call_with(issuer.mint()), call_with(issuer.mint(sub="bob"))
    before = await bearer(exchange, ada), await bearer(exchange, bob)
    assert exchange.rejected(ada)
    assert await bearer(exchange, ada) != before[0]
    assert await bearer(exchange, bob) == before[1]


async def test_nobody_borrows_an_identity(issuer, exchange):
    await bearer(exchange, call_with(issuer.mint()))
    probe = Call("tools/list", NOBODY)
    assert (await exchange.authorization(probe), exchange.rejected(probe)) == (b"", False)
    message = "this app acts as its caller; sign in to the door with an OIDC token, not a key"
    assert await outage_of(exchange, call_with()) == ("unauthorized", message)
    assert issuer.grants == [EXCHANGE]


async def test_an_exchanged_token_ends_with_the_callers_own(issuer, exchange):
    call = call_with(issuer.mint(exp=time.time() + 1))
    await bearer(exchange, call)
    await until(lambda: time.time() > call.credential.expires)
    assert await outage_of(exchange, call) == ("unauthorized", "the caller's token has expired; sign in again")


async def test_the_callers_own_token_is_refused_when_it_is_handed_back(issuer, exchange):
    issuer.answer = {"access_token": (token := issuer.mint())}
    message = "the issuer handed back the caller's own token; have it issue one for the app"
    assert await outage_of(exchange, call_with(token)) == ("unauthorized", message)


async def test_waiting_exchanges_are_bounded(issuer, exchange):
    await bearer(exchange, call_with(issuer.mint()))
    issuer.gate.clear()
    waiting = [asyncio.create_task(bearer(exchange, call_with(issuer.mint()))) for _ in range(256)]
    await asyncio.sleep(0)
    message = "too many callers are waiting for the issuer; try again"
    assert await outage_of(exchange, call_with(issuer.mint())) == ("unreachable", message)
    for task in waiting:
        task.cancel()

import asyncio
import json
import time
import warnings

import pytest
from joserfc import jwk

from gateway.config.schema import Oidc
from gateway.oauth.jwks import FRESH_FOR, PAUSE, USABLE_FOR
from gateway.oauth.verifier import Verifier
from gateway.protocol.calls import Caller
from gateway.protocol.faults import Code, Fault
from tests.oauth.servers import AUDIENCE, Issuer, key, unpadded

pytestmark = pytest.mark.anyio

UNSIGNED = "the token is not signed by a current key of the issuer"
INCOMPLETE = "the token lacks a valid iss, aud, sub, exp or nbf"
UNLISTED = "the token is signed with an algorithm that is not in auth.oidc.algorithms"


class Clock:
    skipped = 0.0
    readings = 0

    def __call__(self):
        self.readings += 1
        return self.skipped + self.readings * 1e-6


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def verifier_for(issuer, clock):
    made = []

    def make(**settings):
        made.append(Verifier(Oidc(**{"issuer": issuer.url, "audience": AUDIENCE} | settings), clock))
        return made[-1]

    yield make
    for verifier in made:
        await verifier.close()


@pytest.fixture
def verifier(verifier_for):
    return verifier_for()


async def verdict(verifier, token):
    """The caller's id, why the token was refused, or 503."""
    try:
        return (await verifier.verify(token))[0].id
    except Fault as fault:
        return {Code.UNAUTHENTICATED: fault.message, Code.OUT_OF_SERVICE: 503}[fault.kind]


async def test_a_token_gives_its_caller_and_expiry(issuer, verifier_for):
    expires = int(time.time()) + 60
    token = issuer.mint(roles=["developer"], tenant="acme", exp=expires, aud=["other", AUDIENCE], nbf=time.time() + 20)
    assert await verifier_for(org_claim="tenant").verify(token) == (Caller("ada", ("developer",), "acme"), expires)


@pytest.mark.parametrize(
    ("settings", "claims", "roles"),
    [
        ({}, {}, ()),
        ({}, {"roles": "a  b a"}, ("a", "b")),
        ({}, {"roles": ["a b", 1, None, ["admin"], ""]}, ("a b",)),
        ({}, {"roles": {"admin": True}}, ()),
        ({"role_claim": "realm.roles"}, {"realm": {"roles": ["a"]}, "roles": ["admin"]}, ("a",)),
        ({"role_claim": "realm.roles"}, {"realm": "admin"}, ()),
        ({"role_claim": "https://example.com/roles"}, {"https://example.com/roles": ["a"]}, ("a",)),
        ({"role_claim": "access.my.door.roles"}, {"access": {"my.door": {"roles": ["a"]}}}, ("a",)),
        ({"role_map": {"eng": "developer", "qa": "developer"}}, {"roles": ["admin", "eng", "qa"]}, ("developer",)),
        ({"role_map": {}}, {"roles": ["admin"]}, ()),
    ],
)
async def test_roles_come_from_the_named_claim(issuer, verifier_for, settings, claims, roles):
    assert (await verifier_for(**settings).verify(issuer.mint(**claims)))[0] == Caller("ada", roles)


@pytest.mark.parametrize(("claim", "org"), [(7, "7"), (True, ""), (["a", "b"], ""), (None, "")])
async def test_an_org_is_one_name_or_number(issuer, verifier_for, claim, org):
    assert (await verifier_for(org_claim="org.id").verify(issuer.mint(org={"id": claim})))[0].org == org


async def test_bad_claims_are_refused_without_asking_the_issuer(issuer, verifier):
    now = time.time()
    for claims, why in [
        ({"iss": issuer.url + "/"}, "the token is from another issuer"),
        ({"aud": AUDIENCE + "2"}, "the token is for another audience"),
        ({"aud": []}, "the token is for another audience"),
        ({"exp": now - 1}, "the token has expired"),
        ({"nbf": now + 600}, "the token is not valid yet"),
        ({"header": {"typ": "logout+jwt"}}, "the token is not an access token"),
        ({"cnf": {"jkt": "x"}}, "the token is bound to a key of its holder, and the door takes only bearer tokens"),
        ({"padding": "x" * 16384}, "the token is larger than 16 KiB"),
        *(({name: None}, INCOMPLETE) for name in ("iss", "aud", "sub", "exp")),
        *(({"exp": value}, INCOMPLETE) for value in (True, "9999999999", 10**400)),
        *(({"sub": value}, INCOMPLETE) for value in ("", 7, "x" * 256)),
        *(({"exp": float(value)}, "the token is not a signed JWT") for value in ("nan", "inf")),
    ]:
        assert await verdict(verifier, issuer.mint(**claims)) == why, claims
    assert issuer.requests == []


async def test_junk_is_refused(issuer, verifier):
    _, payload, signature = issuer.mint().split(".")
    headers = [b"[]", b'["alg"]', b'"alg"', b"7", b"{}", b'{"alg":[]}', b'{"alg":"ES256","kid":{}}', b"[" * 9000]
    tokens = ["", ".", "..", "a.b.c", "a.b.c.d.e", "é.é.é", "\ud800"]
    tokens += [f"{unpadded(header)}.{payload}.{signature}" for header in headers]
    assert {await verdict(verifier, token) for token in tokens} == {"the token is not a signed JWT"}


async def test_a_token_that_the_issuer_did_not_sign_is_refused(issuer, verifier):
    header, payload, _ = issuer.mint(roles=["admin"]).split(".")
    other = key("other")
    tokens = [
        f"{header}.{payload}.{issuer.mint().split('.')[2]}",
        f"{header}.{payload}.",
        issuer.mint(other, {"kid": "first"}),
        issuer.mint(other, {"kid": None, "jwk": other.as_dict(private=False)}),
        issuer.mint(other, {"jku": f"{issuer.origin}/elsewhere"}),
    ]
    assert {await verdict(verifier, token) for token in tokens} == {UNSIGNED}
    assert issuer.asked("/elsewhere") == []


async def test_none_and_hmac_never_pass_even_if_listed(issuer, verifier_for):
    verifier = verifier_for(algorithms=["none", "HS256"])
    public = jwk.OctKey.import_key(json.dumps(issuer.keys[0].as_dict(private=False)))
    bare = unpadded(b'{"alg":"none"}') + f".{issuer.mint().split('.')[1]}."
    for token in (bare, issuer.mint(public, {"alg": "HS256", "kid": "first"}), issuer.mint()):
        assert await verdict(verifier, token) == UNLISTED


@pytest.mark.filterwarnings("ignore:EdDSA")
async def test_each_default_algorithm_verifies_and_no_other(issuer, verifier):
    issuer.keys = rsa, curve, edwards = [key("rsa", "RSA", 2048), key("first"), key("ed", "OKP", "Ed25519")]
    for signer, algorithm in ((rsa, "RS256"), (rsa, "PS256"), (curve, "ES256"), (edwards, "EdDSA")):
        for kid in (signer.kid, None):
            header = {"alg": algorithm, "kid": kid, "typ": "at+jwt", "nonce": "n" * 2000}
            assert await verdict(verifier, issuer.mint(signer, header)) == "ada"
    assert await verdict(verifier, issuer.mint(rsa, {"alg": "RS512"})) == UNLISTED


async def test_unfit_keys_are_skipped_and_the_rest_serve(issuer, verifier):
    with warnings.catch_warnings(action="ignore"):
        weak = key("weak", "RSA", 1024)
        unfit = [issuer.mint(weak, {"alg": "RS256"}), issuer.mint(key("leaked")), issuer.mint(key("enc"))]
    published = [None, "x", {}, {"kty": "EC"}, {"kty": "RSA", "n": 1}, {"kty": "oct", "k": "AAAA"}]
    published += [weak.as_dict(private=False), key("leaked").as_dict(private=True)]
    published += [key("enc").as_dict(private=False) | {"use": "enc"}, key("first").as_dict(private=False)]
    issuer.routes["/jwks"] = lambda _: (200, {"keys": published})
    assert [await verdict(verifier, token) for token in (*unfit, issuer.mint())] == [UNSIGNED] * 3 + ["ada"]


async def test_many_callers_cost_one_fetch(issuer, verifier):
    assert set(await asyncio.gather(*(verdict(verifier, issuer.mint()) for _ in range(50)))) == {"ada"}
    assert await verdict(verifier, issuer.mint()) == "ada"
    assert len(issuer.asked("/jwks")) == 1


@pytest.mark.parametrize("header", [{}, {"kid": None}])
async def test_a_new_key_works_at_once(issuer, verifier, header):
    assert await verdict(verifier, issuer.mint()) == "ada"
    issuer.keys = [key("second")]
    assert set(await asyncio.gather(*(verdict(verifier, issuer.mint(header=header)) for _ in range(10)))) == {"ada"}
    assert len(issuer.asked("/jwks")) == 2


async def test_unknown_keys_cannot_flood_the_issuer(issuer, verifier, clock):
    assert {await verdict(verifier, issuer.mint(header={"kid": str(n)})) for n in range(30)} == {UNSIGNED}
    assert len(issuer.asked("/jwks")) == 2
    issuer.keys = [key("second")]
    clock.skipped += PAUSE
    assert await verdict(verifier, issuer.mint()) == "ada"


@pytest.mark.parametrize("left", [["second"], []])
async def test_a_withdrawn_key_stops_working(issuer, verifier, clock, left):
    token = issuer.mint()
    assert await verdict(verifier, token) == "ada"
    issuer.keys = [key(kid) for kid in left]
    clock.skipped += FRESH_FOR
    assert await verdict(verifier, token) == UNSIGNED


async def test_known_keys_outlast_an_outage_for_an_hour(issuer, verifier, clock):
    assert await verdict(verifier, issuer.mint()) == "ada"
    issuer.down = True
    clock.skipped += FRESH_FOR
    assert await verdict(verifier, issuer.mint()) == "ada"
    assert await verdict(verifier, issuer.mint(key("second"))) == 503
    assert await verdict(verifier, issuer.mint(key("second"), {"kid": "first"})) == UNSIGNED
    clock.skipped += USABLE_FOR
    assert await verdict(verifier, issuer.mint()) == 503
    issuer.down, asked = False, len(issuer.requests)
    assert await verdict(verifier, issuer.mint()) == 503
    assert len(issuer.requests) == asked
    clock.skipped += PAUSE
    assert await verdict(verifier, issuer.mint()) == "ada"


@pytest.mark.parametrize(
    "reply", [(200, b"<html>"), (200, {"keys": 1}), (404, {}), (302, {}, {"Location": "/moved"}), "huge"]
)
async def test_without_a_key_set_the_door_is_out_of_service(issuer, verifier, reply):
    sound = issuer.routes["/moved"] = issuer.routes["/jwks"]
    reply = (200, sound(None)[1] | {"padding": "x" * 2**20}) if reply == "huge" else reply
    issuer.routes["/jwks"] = lambda _: reply
    assert await verdict(verifier, issuer.mint()) == 503


async def test_metadata_that_names_another_issuer_is_not_used(issuer, verifier):
    issuer.metadata["issuer"] += "/"
    assert await verdict(verifier, issuer.mint()) == 503
    assert issuer.asked("/jwks") == []


async def test_jwks_url_replaces_discovery(issuer, verifier_for):
    assert await verdict(verifier_for(jwks_url=f"{issuer.origin}/jwks"), issuer.mint()) == "ada"
    assert [request.path for request in issuer.requests] == ["/jwks"]


async def test_an_issuer_with_a_path_is_sought_in_the_specified_order(verifier_for):
    with Issuer("/realm") as issuer:
        issuer.routes["/.well-known/oauth-authorization-server/realm"] = lambda _: (200, {"issuer": issuer.url})
        issuer.routes["/.well-known/openid-configuration/realm"] = lambda _: (500, {})
        assert await verdict(verifier_for(issuer=issuer.url), issuer.mint()) == "ada"
        assert [request.path for request in issuer.requests] == [
            "/.well-known/oauth-authorization-server/realm",
            "/.well-known/openid-configuration/realm",
            "/realm/.well-known/openid-configuration",
            "/jwks",
        ]

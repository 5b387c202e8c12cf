"""The same parts, behind a running door."""

import time
from concurrent.futures import ThreadPoolExecutor

from tests.door import UNAVAILABLE, eventually, fleetdoor, write_config
from tests.oauth.people import login
from tests.oauth.servers import AUDIENCE, CLIENT_ID, CLIENT_SECRET, EXCHANGE, Server, claims_of, key

CLIENT = {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}


def oidc(issuer):
    return {"mode": "oidc", "oidc": {"issuer": issuer.url, "audience": AUDIENCE}}


def whoami(client):
    return client.call("whoami")["content"][0]["text"]


def test_a_door_takes_only_the_issuers_tokens(issuer, door_for):
    issuer.down = True
    door = door_for({}, auth=oidc(issuer))

    def status(token):
        return door.client(key=token).post("tools/list").status_code

    assert status(issuer.mint()) == 503
    issuer.down = False
    eventually(lambda: status(issuer.mint(roles=["developer"])) == 200)
    wrong = [None, "junk", issuer.mint(key("other")), issuer.mint(aud="other"), issuer.mint(exp=time.time() - 1)]
    assert [status(token) for token in wrong] == [401] * 5
    brief = issuer.mint(roles=["developer"], exp=time.time() + 2)
    assert status(brief) == 200
    eventually(lambda: status(brief) == 401)


def test_a_revoked_token_is_replaced_without_the_caller_noticing(issuer, app, door_for):
    oauth = {"grant": "client_credentials", "issuer": issuer.url} | CLIENT
    with Server() as proxy:
        door = door_for({"remote": {"url": app.url, "oauth": oauth}}, env={"http_proxy": proxy.origin, "no_proxy": ""})
        assert whoami(door) == CLIENT_ID
        app.revoked.update(app.tokens)
        assert whoami(door) == CLIENT_ID
        assert (len(app.tokens), issuer.grants, proxy.requests) == (2, ["client_credentials"] * 2, [])


def test_a_refused_client_is_named_in_the_list(issuer, app, door_for):
    oauth = {"grant": "client_credentials", "issuer": issuer.url} | CLIENT | {"client_secret": "mistyped"}
    door = door_for({"remote": {"url": app.url, "oauth": oauth}})
    error = f"{issuer.origin} refused a token (invalid_client); check oauth.client_id and oauth.client_secret"
    assert door.list()["_meta"][UNAVAILABLE] == [{"app": "remote", "error": error, "reason": "unauthorized"}]
    assert (app.requests, "mistyped" in door.output) == ([], False)


def test_an_app_that_repeats_its_token_does_not_show_it_to_callers(issuer, app, door_for):
    oauth = {"grant": "client_credentials", "issuer": issuer.url} | CLIENT
    door = door_for({"remote": {"url": app.url, "oauth": oauth}})
    assert whoami(door) == CLIENT_ID
    [token] = app.tokens
    app.error = {"code": -32603, "message": f"cannot use {token}"}
    listed, called = door.post("tools/list").text, door.post("tools/call", {"name": "whoami"}).text
    assert ["cannot use" in text for text in (listed, called)] == [True, True]
    assert [token[-40:] in text for text in (listed, called, door.output)] == [False] * 3


def test_an_app_acts_as_each_caller_and_never_sees_their_tokens(issuer, app, door_for):
    door = door_for({"remote": {"url": app.url, "oauth": {"grant": "token_exchange"} | CLIENT}}, auth=oidc(issuer))
    tokens = {person: issuer.mint(sub=person, roles=["developer"]) for person in ("ada", "bob")}
    assert [whoami(door.client(key=token)) for token in [*tokens.values()] * 2] == ["ada", "bob"] * 2
    admin = door.client(key=door.command("keys", "create", "boss", "--role", "admin").stdout.strip()).list()
    assert (admin["tools"], [entry["reason"] for entry in admin["_meta"][UNAVAILABLE]]) == ([], ["unauthorized"])
    assert issuer.grants == [EXCHANGE] * 2
    assert [claims_of(token)["aud"] for token in app.tokens] == [app.url] * 2
    seen = "".join(f"{request.headers}{request.body}" for request in app.requests) + door.output
    assert [token in seen for token in tokens.values()] == [False, False]


def test_running_doors_pick_up_a_login_and_refresh_it_once(tmp_path, issuer, app, door_for):
    apps = {"remote": {"url": app.url, "oauth": {"grant": "authorization_code"}}}
    doors = [door_for(apps, directory=tmp_path) for _ in range(2)]
    error = "the door is not signed in to this app; run `fleetdoor login remote`"
    assert doors[0].list()["_meta"][UNAVAILABLE] == [{"app": "remote", "error": error, "reason": "unauthorized"}]
    assert login(tmp_path).status == 0
    assert [door.names() for door in doors] == [["whoami"]] * 2
    with ThreadPoolExecutor(8) as pool:
        for _ in range(2):
            app.revoked.update(app.tokens)
            assert list(pool.map(whoami, doors * 4)) == ["ada"] * 8
    assert issuer.grants == ["authorization_code", "refresh_token", "refresh_token"]


def test_check_refuses_settings_that_cannot_work(tmp_path, app):
    write_config(tmp_path, {"remote": {"url": app.url, "oauth": {"grant": "client_credentials"}}})
    done = fleetdoor(tmp_path, "check")
    assert (done.returncode, "apps.remote.oauth.client_id: is missing" in done.stderr) == (2, True)

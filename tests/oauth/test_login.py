import asyncio
import json
import resource
import shutil
import socket
import stat
import sys
from urllib.parse import parse_qsl, urlsplit

import pytest

from gateway import CommandError
from gateway.cli.login import run
from gateway.config.load import load
from gateway.oauth.signin import sign_in
from gateway.oauth.vault import Vault
from gateway.oauth.web import Web
from gateway.protocol.faults import Outage
from gateway.store.secret import Secret
from tests.door import fleetdoor, write_config
from tests.oauth.asking import bearer, call_with, outage_of, until
from tests.oauth.people import browse, login
from tests.oauth.servers import CLIENT_ID, CLIENT_SECRET, claims_of

pytestmark = pytest.mark.anyio

CODE = {"grant": "authorization_code"}
FIX = "; run `fleetdoor login remote`"


def vault_of(config):
    return Vault("remote", config, Secret(config.state_dir).key("oauth"))


async def signed_in(config, visit=browse):
    """What the command does, without the cost of a process."""
    web, app, visits = Web(), config.apps["remote"], []
    try:
        made = await sign_in(
            web, app, app.oauth, 0, lambda url: visits.append(asyncio.create_task(asyncio.to_thread(visit, url)))
        )
    finally:
        await asyncio.gather(web.aclose(), *visits)
    async with (vault := vault_of(config)).locked():
        vault.write(made)
    return config


async def refusal(config):
    with pytest.raises((CommandError, Outage)) as caught:
        await signed_in(config)
    return str(caught.value)


async def after_a_rejection(credentials):
    await bearer(credentials, call := call_with())
    assert credentials.rejected(call)
    return credentials


async def test_the_command_discovers_registers_and_stores(tmp_path, issuer, app, configure, credentials_for):
    config = configure(CODE)
    credentials = credentials_for(config)
    assert await outage_of(credentials) == ("unauthorized", "the door is not signed in to this app" + FIX)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    done = login(elsewhere, "--config", config.path)
    assert done == (0, "\nSigned in to remote. A running door picks this up by itself.\n", "")
    token = await bearer(credentials)
    assert (claims_of(token)["sub"], claims_of(token)["aud"]) == ("ada", app.url)
    asked = issuer.asked("/authorize")[0].query
    assert (asked["resource"], asked["scope"], asked["code_challenge_method"]) == (app.url, "read", "S256")
    assert json.loads(issuer.asked("/register")[0].body) == {
        "client_name": "fleetdoor",
        "application_type": "native",
        "redirect_uris": [asked["redirect_uri"]],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    }
    files = list((config.state_dir / "oauth").iterdir())
    assert [stat.S_IMODE(path.stat().st_mode) for path in (files[0].parent, *files)] == [0o700, 0o600, 0o600]
    stored = "".join(path.read_text() for path in files)
    assert stored.startswith("1 ")
    assert not [secret for secret in (token, *issuer.refresh_tokens) if secret in stored]


def test_the_command_opens_a_browser_and_uses_the_given_port(tmp_path, issuer, configure):
    configure(CODE)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert login(tmp_path, "--port", port) == (
            2,
            "",
            f"fleetdoor: cannot listen on 127.0.0.1:{port}; choose another --port\n",
        )
    browser = f"{sys.executable} -c 'import sys, tests.oauth.people as p; p.browse(sys.argv[1])' %s"
    assert fleetdoor(tmp_path, "login", "remote", "--port", port, env={"BROWSER": browser}).returncode == 0
    assert issuer.asked("/authorize")[0].query["redirect_uri"] == f"http://127.0.0.1:{port}/callback"


def test_a_refusal_is_shown_as_text(tmp_path, issuer, configure):
    configure(CODE)
    issuer.redirect = {"code": None, "error": "access_denied", "error_description": "no\x1b[2J"}
    assert login(tmp_path) == (2, "\n", "fleetdoor: the issuer refused the sign-in (access_denied: no\\x1b[2J)\n")


async def test_the_command_says_which_apps_it_cannot_sign_in_to(tmp_path, issuer, app):
    machine = {"grant": "client_credentials", "issuer": issuer.url, "client_id": "a", "client_secret": "b"}
    apps = {"plain": {"url": app.url}, "machine": {"url": app.url, "oauth": machine}}
    config = load(write_config(tmp_path, apps | {"off": {"url": app.url, "disabled": True}}))
    for name, why in {
        "plain": "has no oauth",
        "machine": "needs no login",
        "off": "is disabled",
        "other": "has no app named 'other'; it has plain, machine",
    }.items():
        with pytest.raises(CommandError, match=why):
            await run(config, name, 0, browser=False)


async def test_given_urls_and_client_need_no_discovery(issuer, app, configure, credentials_for):
    urls = {"authorization_url": f"{issuer.origin}/authorize?tenant=a", "token_url": f"{issuer.origin}/token"}
    config = await signed_in(configure(CODE | urls | {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}))
    await bearer(await after_a_rejection(credentials_for(config)))
    assert [request.path for request in issuer.requests + app.requests] == ["/authorize", "/token", "/token"]
    assert issuer.requests[0].query["tenant"] == "a"
    assert vault_of(config).read().client.secret == ""


async def test_a_secret_from_registration_is_kept_for_refreshes(issuer, configure, credentials_for):
    issuer.metadata["token_endpoint_auth_methods_supported"] = ["client_secret_post"]
    await bearer(await after_a_rejection(credentials_for(await signed_in(configure(CODE)))))
    assert [request.form["client_secret"] for request in issuer.asked("/token")] == [*issuer.clients.values()][-1:] * 2


@pytest.mark.parametrize("suffix", ["/mcp", ""])
async def test_without_a_challenge_the_well_known_documents_serve(issuer, app, configure, suffix):
    app.challenge = "Bearer"
    app.metadata["resource"] = app.origin + suffix
    app.routes["/.well-known/oauth-protected-resource" + suffix] = app.routes.pop("/about")
    await signed_in(configure(CODE))
    assert issuer.asked("/token")[0].form["resource"] == app.origin + suffix


@pytest.mark.parametrize(("given", "asked"), [([], "a b offline_access"), (["mine"], "mine offline_access")])
async def test_scopes_come_from_the_config_and_then_the_challenge(issuer, app, configure, given, asked):
    app.challenge += ', scope="a b"'
    issuer.metadata["scopes_supported"] = ["offline_access"]
    await signed_in(configure(CODE | {"scopes": given}))
    query = issuer.asked("/authorize")[0].query
    assert (query["scope"], query["prompt"]) == (asked, "consent")


async def test_an_app_that_describes_nothing_is_its_own_issuer(issuer, configure):
    await signed_in(configure(CODE, f"{issuer.origin}/mcp"))
    assert issuer.grants == ["authorization_code"]


async def test_a_configured_issuer_wins_over_the_apps(issuer, app, configure):
    app.metadata["authorization_servers"] = [app.origin]
    await signed_in(configure(CODE | {"issuer": issuer.url, "client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}))
    assert issuer.grants == ["authorization_code"]


async def test_an_app_cannot_ask_for_another_resources_token(issuer, app, configure):
    for other in (issuer.origin, app.origin + "/m", app.url + "/more", "http:", ""):
        app.metadata["resource"] = other
        why = f"the app's metadata describes another resource than {app.url}; check its URL"
        assert await refusal(configure(CODE)) == why
    assert issuer.requests == []


@pytest.mark.parametrize(
    ("metadata", "why"),
    [
        ({"code_challenge_methods_supported": None}, "does not declare PKCE with S256"),
        ({"code_challenge_methods_supported": ["plain"]}, "does not declare PKCE with S256"),
        ({"issuer": "another"}, "names another issuer"),
        ({"authorization_endpoint": "javascript:void(0)"}, "is missing or not a safe https URL"),
        ({"registration_endpoint": None}, "does not let clients register themselves"),
    ],
)
async def test_an_unfit_issuer_is_refused_before_anyone_signs_in(issuer, configure, metadata, why):
    issuer.metadata |= metadata
    assert why in await refusal(configure(CODE))
    assert issuer.asked("/authorize") == []


@pytest.mark.parametrize(
    ("declared", "redirect"),
    [(True, {"iss": None}), (True, {"iss": "another"}), (False, {"iss": ""}), (False, {"iss": "x", "error": "call"})],
)
async def test_an_answer_from_another_issuer_is_not_used(issuer, configure, declared, redirect):
    issuer.metadata["authorization_response_iss_parameter_supported"], issuer.redirect = declared, redirect
    assert await refusal(configure(CODE)) == f"the answer does not name {issuer.url} as its issuer, so it was not used"
    assert issuer.grants == []


async def test_an_issuer_that_promises_no_iss_need_send_none(issuer, configure):
    del issuer.metadata["authorization_response_iss_parameter_supported"]
    issuer.redirect = {"iss": None}
    await signed_in(configure(CODE))
    assert issuer.grants == ["authorization_code"]


async def test_visits_without_the_state_change_nothing(issuer, configure):
    def visit(url):
        asked = dict(parse_qsl(urlsplit(url).query))
        strays = ("?code=x", "?code=x&state=é", "?error=no&state=", f"?state={asked['state']}&code=x&code=y", "/icon")
        statuses.extend(browse(asked["redirect_uri"] + stray).status_code for stray in strays)
        statuses.append(browse(url).status_code)

    statuses = []
    await signed_in(configure(CODE), visit)
    assert (statuses, issuer.grants) == ([400, 400, 400, 400, 404, 200], ["authorization_code"])


async def test_doors_that_share_a_login_refresh_it_once(issuer, configure, credentials_for):
    config = await signed_in(configure(CODE))
    doors = [credentials_for(config) for _ in range(4)]
    for refreshes in (1, 2):
        calls = [call_with() for _ in doors]
        [old] = set(await asyncio.gather(*map(bearer, doors, calls)))
        assert all(door.rejected(call) for door, call in zip(doors, calls, strict=True))
        [new] = set(await asyncio.gather(*map(bearer, doors)))
        assert new != old
        assert issuer.grants == ["authorization_code"] + ["refresh_token"] * refreshes


async def test_an_expired_login_is_refreshed_and_keeps_an_unrotated_refresh_token(issuer, configure, credentials_for):
    issuer.life = 1e-6
    config = await signed_in(configure(CODE))
    before = vault_of(config).read().token
    issuer.answer = {"refresh_token": None}
    assert await bearer(credentials_for(config)) != before.access
    assert vault_of(config).read().token.refresh == before.refresh


async def test_a_door_that_stops_mid_refresh_keeps_the_new_token(issuer, configure, credentials_for):
    config = await signed_in(configure(CODE))
    credentials = await after_a_rejection(credentials_for(config))
    issuer.gate.clear()
    call = asyncio.create_task(bearer(credentials))
    await until(lambda: "refresh_token" in issuer.grants)
    call.cancel()
    closing = asyncio.create_task(credentials.close())
    await asyncio.sleep(0)
    issuer.gate.set()
    await closing
    assert [vault_of(config).read().token.refresh] == list(issuer.refresh_tokens)


async def test_an_outage_of_the_issuer_loses_no_login(issuer, configure, credentials_for):
    issuer.life = 1e-6
    config = await signed_in(configure(CODE))
    issuer.down = True
    assert (await outage_of(credentials_for(config)))[0] == "unreachable"
    issuer.down = False
    assert claims_of(await bearer(credentials_for(config)))["sub"] == "ada"


async def test_a_full_disk_does_not_end_a_running_doors_login(issuer, configure, credentials_for, capsys):
    config = await signed_in(configure(CODE))
    credentials, stored = credentials_for(config), vault_of(config).path.read_text()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        await bearer(await after_a_rejection(credentials))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert vault_of(config).path.read_text() == stored
    await bearer(await after_a_rejection(credentials))
    assert [vault_of(config).read().token.refresh] == list(issuer.refresh_tokens)


async def test_a_revoked_login_is_tried_once_and_a_new_one_is_picked_up(issuer, configure, credentials_for):
    config = await signed_in(configure(CODE))
    credentials = await after_a_rejection(credentials_for(config))
    issuer.refresh_tokens.clear()
    for door in (credentials, credentials, credentials_for(config)):
        assert await outage_of(door) == ("unauthorized", "the door's login to this app has ended" + FIX)
    assert issuer.grants == ["authorization_code", "refresh_token"]
    await signed_in(config)
    assert claims_of(await bearer(credentials))["sub"] == "ada"


async def test_a_rejected_login_without_a_refresh_token_names_the_fix(issuer, configure, credentials_for):
    issuer.answer = {"refresh_token": None, "expires_in": None}
    credentials = await after_a_rejection(credentials_for(await signed_in(configure(CODE))))
    assert await outage_of(credentials) == ("unauthorized", "the app no longer accepts the door's login" + FIX)


async def test_a_running_door_follows_a_change_of_account(issuer, configure, credentials_for):
    config = await signed_in(configure(CODE))
    credentials = credentials_for(config)
    await bearer(credentials)
    issuer.person = "bob"
    await signed_in(config)

    async def is_bob():
        return claims_of(await bearer(credentials))["sub"] == "bob"

    await until(is_bob)


async def test_a_login_serves_only_the_url_that_it_was_made_for(app, configure, credentials_for):
    made, moved = await signed_in(configure(CODE)), configure(CODE, app.url + "?tenant=b")
    assert (await outage_of(credentials_for(moved)))[1] == "the door is not signed in to this app" + FIX
    shutil.copy(vault_of(made).path, vault_of(moved).path)
    why = "the stored login is damaged, or was made with other oauth settings"
    assert (await outage_of(credentials_for(moved)))[1] == why + FIX


async def test_a_file_that_cannot_be_read_is_named_and_left_alone(configure, credentials_for):
    config = await signed_in(configure(CODE))
    path, damaged = vault_of(config).path, "is damaged, or was made with other oauth settings"
    sound = path.read_bytes()
    for content, why in {
        b"2" + sound[1:]: "was written by another version of fleetdoor",
        sound[:-9]: damaged,
        sound[2:]: damaged,
        b"x" + sound[1:]: damaged,
        b"1 \xff": damaged,
        b"": damaged,
    }.items():
        path.write_bytes(content)
        assert await outage_of(credentials_for(config)) == ("unauthorized", f"the stored login {why}{FIX}")
        assert path.read_bytes() == content

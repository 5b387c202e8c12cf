import ssl
import sys

import httpx
import pytest
import trustme

from tests.door import Door, eventually, write_config
from tests.guards.people import KEYS, Person, rows

ALLOWED, PROXY, SECOND_PROXY, OUTSIDER = "127.0.0.9", "127.0.0.20", "127.0.0.21", "127.0.0.30"
SITE = "https://app.example.com"
LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has all of 127.0.0.0/8 on loopback")


@pytest.fixture(scope="module")
def door(module_door_for, module_puppet):
    server = {
        "allowed_ips": ["127.0.0.1", "127.0.0.8/30"],
        "trusted_proxies": ["127.0.0.20/31"],
        "allowed_origins": [SITE],
        "allowed_hosts": ["127.0.0.1", "door.example.com"],
    }
    return module_door_for({"app": module_puppet("echo").config}, auth=KEYS, server=server)


@pytest.fixture(scope="module")
def admin(door):
    return Person(door, "admin")


def send(door, source, headers=(), verb="POST", path="/mcp", key=None):
    headers = [*headers, *([("Authorization", f"Bearer {key}")] if key else [])]
    with httpx.Client(transport=httpx.HTTPTransport(local_address=source, verify=False), trust_env=False) as http:
        return http.request(verb, door.origin + path, json=LIST, headers=headers)


@linux_only
@pytest.mark.parametrize(
    ("source", "forwarded_for", "status"),
    [
        (ALLOWED, [], 200),
        (OUTSIDER, [], 403),
        (OUTSIDER, [ALLOWED], 403),
        (ALLOWED, [OUTSIDER], 200),
        (PROXY, [], 403),
        (PROXY, [ALLOWED], 200),
        (PROXY, [f"{ALLOWED}:4711"], 200),
        (PROXY, [f"::ffff:{ALLOWED}"], 200),
        (PROXY, [OUTSIDER], 403),
        (PROXY, [f"{ALLOWED}, {OUTSIDER}"], 403),
        (PROXY, [ALLOWED, OUTSIDER], 403),
        (PROXY, [f"{OUTSIDER}, {ALLOWED}"], 200),
        (PROXY, [f"{ALLOWED}, {SECOND_PROXY}"], 200),
        (PROXY, [f"{ALLOWED}, unknown"], 403),
    ],
)
def test_only_allowed_addresses_get_in_and_only_proxies_speak_for_others(door, admin, source, forwarded_for, status):
    headers = [("X-Forwarded-For", value) for value in forwarded_for]
    assert send(door, source, headers, key=admin.key).status_code == status


@linux_only
def test_an_address_that_is_not_allowed_gets_the_probes_alone_and_is_recorded(door, admin):
    door.wait_ready()
    expected = {"/healthz": 200, "/readyz": 200, "/v1/audit": 403, "/.well-known/oauth-protected-resource": 403}
    assert {path: send(door, "127.0.0.31", (), "GET", path, admin.key).status_code for path in expected} == expected
    found = eventually(lambda: rows(door.directory, "actor, category, outcome", target="127.0.0.31"))
    assert set(found) == {("anonymous", "trust_enforcement", "forbidden")}


@linux_only
def test_only_a_proxy_is_believed_about_the_scheme(door):
    headers = {"X-Forwarded-For": ALLOWED, "X-Forwarded-Proto": "https", "Host": "door.example.com"}.items()
    assert '"https://door.example.com/' in send(door, PROXY, headers).headers["www-authenticate"]
    assert '"http://door.example.com/' in send(door, ALLOWED, headers).headers["www-authenticate"]


def test_only_allowed_hosts_are_served(door, admin):
    expected = {"door.example.com": 200, "DOOR.example.com:443": 200, "door.example.com.example.net": 403}
    assert {host: admin.post("tools/list", headers={"Host": host}).status_code for host in expected} == expected
    assert door.http.get(door.origin + "/healthz", headers={"Host": "example.net"}).status_code == 200


def test_an_allowed_origin_passes_a_preflight_without_a_key(door):
    asked = {"Origin": SITE, "Access-Control-Request-Method": "POST"}
    response = door.http.options(door.url, headers=asked | {"Access-Control-Request-Headers": "authorization"})
    assert (response.status_code, response.content) == (204, b"")
    assert response.headers["access-control-allow-origin"] == SITE
    assert response.headers["access-control-allow-headers"] == "authorization"
    assert {"POST", "GET", "DELETE"} <= set(response.headers["access-control-allow-methods"].split(", "))
    assert "access-control-allow-credentials" not in response.headers


def test_an_allowed_origin_can_read_results_and_refusals(door, admin):
    origin = {"Origin": SITE}
    responses = [each.post("tools/list", headers=origin) for each in (admin, door)]
    responses.append(admin.http.get(door.origin + "/v1/audit", headers=origin))
    assert [response.status_code for response in responses] == [200, 401, 200]
    for response in responses:
        assert (response.headers["access-control-allow-origin"], response.headers["vary"]) == (SITE, "Origin")
        exposed = set(response.headers["access-control-expose-headers"].split(", "))
        assert {"Mcp-Session-Id", "WWW-Authenticate", "Retry-After"} <= exposed


@pytest.mark.parametrize("origin", ["null", "http://app.example.com", SITE + ".example.net", "http://127.0.0.1:1"])
def test_any_other_origin_is_refused_even_with_a_key(door, admin, origin):
    preflight = door.http.options(door.url, headers={"Origin": origin, "Access-Control-Request-Method": "POST"})
    for response in (preflight, admin.post("tools/list", headers={"Origin": origin})):
        assert (response.status_code, response.headers.get("access-control-allow-origin")) == (403, None)


def test_the_doors_own_origin_needs_no_entry(door, admin):
    assert admin.post("tools/list", headers={"Origin": door.origin}).status_code == 200


def test_public_url_is_the_address_that_clients_are_told_and_may_use(door_for):
    door = door_for({}, auth=KEYS, server={"public_url": "https://door.example.com"})
    refused = door.post("tools/list", headers={"Host": "door.example.com", "Origin": "https://door.example.com"})
    assert '"https://door.example.com/.well-known/' in refused.headers["www-authenticate"]
    document = door.http.get(door.origin + "/.well-known/oauth-protected-resource").json()
    assert document["resource"] == "https://door.example.com/v1/mcp"
    assert door.post("tools/list", headers={"Host": "example.net"}).status_code == 403


def test_tls_serves_the_configured_certificate_and_no_plain_http(tmp_path, puppet):
    authority, context = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(context)
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "door.crt")
    certificate.private_key_pem.write_to_path(tmp_path / "door.key")
    server = {"tls": {"cert": "door.crt", "key": "door.key"}}
    write_config(tmp_path, {"app": puppet("echo").config}, server, auth=KEYS)
    door = Door(tmp_path, scheme="https")
    try:
        with httpx.Client(verify=context, trust_env=False) as http:
            listed = http.post(door.url, json=LIST, headers={"Authorization": f"Bearer {Person(door).key}"})
            assert [tool["name"] for tool in listed.json()["result"]["tools"]] == ["echo"]
            assert f'"{door.origin}/' in http.post(door.url, json=LIST).headers["www-authenticate"]
            with pytest.raises(httpx.TransportError):
                http.get(door.origin.replace("https", "http") + "/healthz")
    finally:
        door.stop()
    (tmp_path / "door.key").write_text("not a key")
    failed = door.command("serve")
    assert (failed.returncode, "server.tls" in failed.stderr, "Traceback" in failed.stderr) == (2, True, False)

import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import asdict

from gateway.config.oauth_rules import check
from gateway.config.schema import App, Config, ConfigError, Settings
from gateway.config.urls import is_secure, resource_of
from tests.door import ROOT

ID, APP = "https://id.example.com", "https://app.example.com/mcp"
OIDC = {"issuer": ID, "audience": "door"}
MACHINE = {"grant": "client_credentials", "issuer": ID, "client_id": "a", "client_secret": "b"}
CODE = {"grant": "authorization_code"}
EXCHANGE = {"grant": "token_exchange", "client_id": "a"}
URLS = {"token_url": f"{ID}/token", "authorization_url": f"{ID}/authorize"}


def faulty_key(oauth=None, auth=None, **app):
    document = {"auth": auth or {"mode": "oidc", "oidc": OIDC}, "apps": {"a": {"url": APP, "oauth": oauth} | app}}
    try:
        check(Config(**asdict(msgspec.convert(document, Settings)), path=Path("fleetdoor.toml")))
    except ConfigError as error:
        return str(error).partition(": ")[0]
    return None


@pytest.mark.parametrize(
    ("oidc", "key"),
    [
        (OIDC, None),
        (OIDC | {"issuer": "http://localhost:8080/realm"}, None),
        (OIDC | {"issuer": "http://id.example.com"}, "auth.oidc.issuer"),
        (OIDC | {"issuer": f"{ID}?tenant=a"}, "auth.oidc.issuer"),
        (OIDC | {"jwks_url": "keys.json"}, "auth.oidc.jwks_url"),
        *((OIDC | {"algorithms": names}, "auth.oidc.algorithms") for names in ([], ["none"], ["RS256", "HS256"])),
    ],
)
def test_oidc_settings(oidc, key):
    assert faulty_key(auth={"mode": "oidc", "oidc": oidc}) == key


@pytest.mark.parametrize(
    ("oauth", "others", "key"),
    [
        *((oauth, {}, None) for oauth in (MACHINE, CODE, EXCHANGE, CODE | URLS | {"client_id": "a"})),
        (MACHINE, {"headers": {"AUTHORIZATION": "x"}}, "apps.a.headers"),
        (MACHINE, {"url": "", "openapi": "/srv/api.json"}, "apps.a.base_url"),
        (MACHINE | {"client_id": ""}, {}, "apps.a.oauth.client_id"),
        (MACHINE | {"client_secret": ""}, {}, "apps.a.oauth.client_secret"),
        (MACHINE | {"issuer": ""}, {}, "apps.a.oauth"),
        (MACHINE | {"token_url": "http://id.example.com/token"}, {}, "apps.a.oauth.token_url"),
        (MACHINE | {"scopes": ["read write"]}, {}, "apps.a.oauth.scopes"),
        (MACHINE | URLS, {}, "apps.a.oauth.authorization_url"),
        (CODE | URLS, {}, "apps.a.oauth.client_id"),
        (CODE | {"client_id": "a", "token_url": f"{ID}/token"}, {}, "apps.a.oauth"),
        (CODE | {"client_id": "a", "client_secret": "b"}, {}, "apps.a.oauth"),
        (CODE, {"url": "http://app.example.com/mcp"}, "apps.a.oauth.issuer"),
        (EXCHANGE, {"auth": {"mode": "keys", "oidc": OIDC}}, "apps.a.oauth.grant"),
        (EXCHANGE | {"token_url": "https://APP.example.com:443/token"}, {}, "apps.a.oauth"),
        (EXCHANGE, {"url": f"{ID}/mcp"}, None),
    ],
)
def test_oauth_settings(oauth, others, key):
    assert faulty_key(oauth, **others) == key


def test_secrets_travel_over_https_or_loopback():
    assert all(map(is_secure, (ID, "http://127.0.0.1:1/a", "http://[::1]/", "http://localhost")))
    unsafe = ("http://localhost.example.com", "https://a:b@example.com", f"{ID}#a", f"{ID}:x", f"{ID}/\n", "https://[")
    assert not any(map(is_secure, (*unsafe, "ftp://localhost", "")))


def test_a_remote_document_cannot_point_at_this_machine():
    assert not is_secure("https://localhost/token", named_by=ID)
    assert is_secure(ID, named_by="http://localhost")


def test_an_app_is_named_by_its_canonical_url():
    assert resource_of(App(url="HTTPS://App.Example.com:443/Mcp?key=1#a")) == "https://app.example.com/Mcp"
    assert resource_of(App(url="https://app.example.com/")) == "https://app.example.com"
    assert resource_of(App(openapi="https://app.example.com/v1/api.json")) == "https://app.example.com"
    assert resource_of(App(openapi="api.json", base_url="https://app.example.com/v1")) == "https://app.example.com/v1"


def test_the_rules_import_no_heavy_library():
    script = "import sys, gateway.config.oauth_rules; print({'httpx', 'joserfc', 'cryptography'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True) == "set()\n"

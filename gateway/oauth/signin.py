"""The authorization code grant, with PKCE. A person is at the terminal, so errors here may quote the issuer."""

import asyncio
import base64
import hashlib
import secrets
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import urlencode

from msgspec import Struct
from msgspec.structs import replace

from gateway import CommandError
from gateway.config.schema import App, OAuth
from gateway.config.urls import address_of, is_secure, origin, resource_of
from gateway.oauth.discovery import Issuer, find_issuer, find_resource
from gateway.oauth.redirect import listening
from gateway.oauth.tokens import Client, target
from gateway.oauth.vault import Login
from gateway.oauth.web import Web

_PATIENCE = 600
_AUTH_METHODS = ("none", "client_secret_basic", "client_secret_post")


class _Plan(NamedTuple):
    issuer: Issuer
    authorization_url: str
    token_url: str
    resource: str
    scopes: list[str]


class _Registration(Struct):
    client_id: str = ""
    client_secret: str | None = None
    token_endpoint_auth_method: str | None = None
    error: str = ""
    error_description: str = ""


async def sign_in(web: Web, app: App, oauth: OAuth, port: int, send_person_to: Callable[[str], None]) -> Login:
    plan = await _plan(web, app, oauth)
    verifier = secrets.token_urlsafe(48)
    async with listening(port) as redirect:
        if oauth.client_id:
            client = Client(plan.token_url, oauth.client_id, oauth.client_secret, plan.issuer.wants_secret_in_body)
        else:
            client = await _register(web, plan, redirect.uri)
        request = target(oauth, plan.resource, plan.scopes) | {
            "response_type": "code",
            "client_id": client.id,
            "redirect_uri": redirect.uri,
            "state": redirect.state,
            "code_challenge": base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().strip("="),
            "code_challenge_method": "S256",
        }
        if "offline_access" in plan.scopes:
            request["prompt"] = "consent"  # without which OpenID Connect ignores that scope
        send_person_to(plan.authorization_url + ("&" if "?" in plan.authorization_url else "?") + urlencode(request))
        try:
            answer = await asyncio.wait_for(redirect.answer, _PATIENCE)
        except TimeoutError:
            raise CommandError(f"nobody signed in within {_PATIENCE // 60} minutes") from None
    form = {"code": _code(answer, plan.issuer), "code_verifier": verifier, "redirect_uri": redirect.uri}
    token = await client.ask(web, {"grant_type": "authorization_code"} | form | target(oauth, plan.resource))
    return Login(replace(client, secret="") if oauth.client_id else client, plan.resource, token)


async def _plan(web: Web, app: App, oauth: OAuth) -> _Plan:
    resource, scopes, name = resource_of(app), oauth.scopes, oauth.issuer
    if oauth.token_url:
        return _Plan(Issuer(name), oauth.authorization_url, oauth.token_url, resource, scopes)
    address = address_of(app)
    if is_secure(origin(address)) and (described := await find_resource(web, app)):
        resource, scopes = described.resource, scopes or described.scopes_supported or []
        name = name or next((each for each in described.authorization_servers if is_secure(each, address)), "")
    elif not name:
        name = origin(address)  # revision 2025-03-26 has no such document: the app is its own issuer
    if not name:
        raise CommandError("the app does not name a safe https issuer (RFC 9728); give oauth.issuer")
    issuer = await find_issuer(web, name, "authorization_endpoint")
    if "S256" not in (issuer.code_challenge_methods_supported or ()):
        raise CommandError(f"{name} does not declare PKCE with S256, without which a sign-in can be stolen")
    # On its own that scope would replace the issuer's default ones.
    if scopes and "offline_access" in (issuer.scopes_supported or ()) and "offline_access" not in scopes:
        scopes = [*scopes, "offline_access"]
    return _Plan(issuer, issuer.endpoint("authorization_endpoint"), issuer.endpoint("token_endpoint"), resource, scopes)


async def _register(web: Web, plan: _Plan, redirect_uri: str) -> Client:
    """RFC 7591."""
    issuer, fix = plan.issuer, "register a client there, and give oauth.client_id"
    if not issuer.registration_endpoint:
        raise CommandError(f"{issuer.issuer} does not let clients register themselves; {fix}")
    offered = issuer.token_endpoint_auth_methods_supported or ()
    method = next((method for method in _AUTH_METHODS if method in offered), "client_secret_basic")
    wanted = {
        "client_name": "fleetdoor",
        "application_type": "native",
        "redirect_uris": [redirect_uri],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": method,
    }
    reply = await web.ask("POST", issuer.endpoint("registration_endpoint"), json=wanted)
    given = reply.read(_Registration) or _Registration()
    if reply.status not in (200, 201) or not given.client_id:
        why = _quoted(given.error or f"HTTP {reply.status}", given.error_description)
        raise CommandError(f"{issuer.issuer} refused to register the door ({why}); {fix}")
    method = given.token_endpoint_auth_method or method
    secret = "" if method == "none" else given.client_secret or ""
    return Client(plan.token_url, given.client_id, secret, method == "client_secret_post")


def _code(answer: dict[str, str], issuer: Issuer) -> str:
    """RFC 9207 comes first: not even the error in another issuer's answer is shown."""
    named = answer.get("iss", None if issuer.authorization_response_iss_parameter_supported else issuer.issuer)
    if issuer.issuer and named != issuer.issuer:
        raise CommandError(f"the answer does not name {issuer.issuer} as its issuer, so it was not used")
    if "error" in answer or not answer.get("code"):
        why = _quoted(answer.get("error", "no code"), answer.get("error_description", ""))
        raise CommandError(f"the issuer refused the sign-in ({why})")
    return answer["code"]


def _quoted(error: str, description: str) -> str:
    return f"{error}: {description}"[:300] if description else error[:300]

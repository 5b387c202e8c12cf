"""Finding an issuer's endpoints (RFC 8414, OpenID Connect), and an app's issuer (RFC 9728)."""

import re
from urllib.parse import urlsplit

from msgspec import Struct

from gateway.config.schema import App
from gateway.config.urls import address_of, is_secure, origin, resource_of
from gateway.oauth.web import Web, unauthorized
from gateway.protocol import names

_PARAMETER = re.compile(r'([\w-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,"]+))')
_HELLO = {"jsonrpc": "2.0", "id": 1, "method": names.DISCOVER, "params": {}}


class Issuer(Struct):
    issuer: str
    authorization_endpoint: str | None = None
    token_endpoint: str | None = None
    registration_endpoint: str | None = None
    jwks_uri: str | None = None
    scopes_supported: list[str] | None = None
    code_challenge_methods_supported: list[str] | None = None
    token_endpoint_auth_methods_supported: list[str] | None = None
    authorization_response_iss_parameter_supported: bool | None = None

    def endpoint(self, name: str) -> str:
        url: str = getattr(self, name) or ""
        if not is_secure(url, named_by=self.issuer):
            raise unauthorized(f"the {name} of {self.issuer} is missing or not a safe https URL; correct it there")
        return url

    @property
    def wants_secret_in_body(self) -> bool:
        methods = self.token_endpoint_auth_methods_supported or ()
        return "client_secret_post" in methods and "client_secret_basic" not in methods


class Resource(Struct):
    resource: str
    authorization_servers: list[str] = []
    scopes_supported: list[str] | None = None


async def find_issuer(web: Web, issuer: str, having: str) -> Issuer:
    """The first of the issuer's documents that names the endpoint `having`. They need not all name the same ones."""
    root, path = origin(issuer), urlsplit(issuer).path.rstrip("/")
    urls = [f"{root}/.well-known/{suffix}{path}" for suffix in ("oauth-authorization-server", "openid-configuration")]
    if path:
        urls.append(f"{root}{path}/.well-known/openid-configuration")
    problem = f"{issuer} publishes no OAuth metadata; check the issuer in the config"
    async for found in web.documents(urls, Issuer):
        if found.issuer != issuer:
            problem = f"the metadata of {issuer} names another issuer; write the issuer exactly as it does"
        elif getattr(found, having):
            return found
        else:
            problem = f"the metadata of {issuer} has no {having}; give the URL in the config"
    raise unauthorized(problem)


async def find_resource(web: Web, app: App) -> Resource | None:
    """What the app says of itself. The scopes in its challenge take the place of those in its document."""
    address, resource = address_of(app), resource_of(app)
    if app.openapi:
        reply = await web.ask("GET", address)
    else:
        reply = await web.ask("POST", address, {"Accept": "application/json, text/event-stream"}, json=_HELLO)
    challenge = reply.headers.get("www-authenticate", "") if reply.status == 401 else ""
    asked = {name.lower(): quoted or bare for name, quoted, bare in _PARAMETER.findall(challenge[:4096])}
    if named := asked.get("resource_metadata"):
        if not is_secure(named, named_by=address):
            raise unauthorized("the app's resource_metadata is not a safe https URL; give oauth.issuer")
        urls = [named]
    else:
        root = f"{origin(address)}/.well-known/oauth-protected-resource"
        urls = list(dict.fromkeys([root + urlsplit(resource).path, root]))
    async for found in web.documents(urls, Resource):
        # Otherwise an app could have a token made for another one, and use it there.
        if not f"{resource}/".startswith(found.resource.rstrip("/") + "/") or "://" not in found.resource.rstrip("/"):
            raise unauthorized(f"the app's metadata describes another resource than {resource}; check its URL")
        found.scopes_supported = asked.get("scope", "").split() or found.scopes_supported
        return found
    return None

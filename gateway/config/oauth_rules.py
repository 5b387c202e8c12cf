"""The `oauth` and `auth.oidc` settings that cannot work."""

import re

from gateway.config.schema import SCOPE, App, Auth, Config, ConfigError, OAuth, Oidc
from gateway.config.urls import address_of, is_secure, origin

# Public-key signatures only: whoever can check an HMAC can also make one.
ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA", "Ed25519")
_SCOPE = re.compile(SCOPE)


def check(config: Config) -> None:
    if config.auth.oidc is not None:
        _check_oidc(config.auth.oidc)
    for name, app in config.apps.items():
        if app.oauth is not None:
            _check_app(f"apps.{name}", app, app.oauth, config.auth)


def _check_oidc(oidc: Oidc) -> None:
    _check_urls("auth.oidc", issuer=oidc.issuer, jwks_url=oidc.jwks_url)
    if not oidc.algorithms or not set(oidc.algorithms) <= set(ALGORITHMS):
        raise ConfigError(f"auth.oidc.algorithms: list one or more of {', '.join(ALGORITHMS)}")


def _check_urls(where: str, **urls: str) -> None:
    for key, url in urls.items():
        if url and not is_secure(url):
            raise ConfigError(f"{where}.{key}: write an https URL with no user or fragment (http only on loopback)")
    if "?" in urls["issuer"]:
        raise ConfigError(f"{where}.issuer: an issuer has no query; remove it")


def _check_app(where: str, app: App, oauth: OAuth, auth: Auth) -> None:
    if any(header.lower() == "authorization" for header in app.headers):
        raise ConfigError(f"{where}.headers: oauth sets Authorization; remove one of the two")
    if app.openapi and "://" not in app.openapi and not app.base_url:
        raise ConfigError(f"{where}.base_url: with oauth and an OpenAPI file, say here where the tokens may go")
    where += ".oauth"
    _check_urls(where, issuer=oauth.issuer, token_url=oauth.token_url, authorization_url=oauth.authorization_url)
    if not all(map(_SCOPE.fullmatch, oauth.scopes)):
        raise ConfigError(f'{where}.scopes: give each scope on its own, like ["read", "write"]')
    if not oauth.client_id and (oauth.client_secret or oauth.grant != "authorization_code"):
        raise ConfigError(f"{where}.client_id: is missing; give the id that the issuer registered for the door")
    if oauth.authorization_url and oauth.grant != "authorization_code":
        raise ConfigError(f"{where}.authorization_url: does nothing with {oauth.grant}; remove it")
    if oauth.grant == "token_exchange":
        _check_exchange(where, app, oauth, auth)
        return
    if oauth.grant == "authorization_code":
        _check_login(where, app, oauth)
    elif not oauth.client_secret:
        raise ConfigError(f"{where}.client_secret: is missing; client_credentials needs it")
    if oauth.client_secret and not (oauth.issuer or oauth.token_url):
        raise ConfigError(f"{where}: give issuer or token_url, so that the app cannot choose who gets client_secret")


def _check_login(where: str, app: App, oauth: OAuth) -> None:
    if bool(oauth.token_url) != bool(oauth.authorization_url):
        raise ConfigError(f"{where}: give both authorization_url and token_url, or neither")
    if oauth.token_url and not oauth.client_id:
        raise ConfigError(f"{where}.client_id: is missing; give it, or give issuer in place of the two URLs")
    if not (oauth.issuer or oauth.token_url or is_secure(origin(address_of(app)))):
        raise ConfigError(f"{where}.issuer: is missing, and cannot be discovered safely over plain http; give it")


def _check_exchange(where: str, app: App, oauth: OAuth, auth: Auth) -> None:
    if auth.mode != "oidc" or auth.oidc is None:
        raise ConfigError(f'{where}.grant: token_exchange needs callers with tokens; set auth.mode = "oidc"')
    exchanger = origin(oauth.token_url or oauth.issuer or auth.oidc.issuer)
    if exchanger == origin(address_of(app)) and exchanger != origin(auth.oidc.issuer):
        raise ConfigError(f"{where}: callers' tokens would go to the app itself; exchange them at auth.oidc.issuer")

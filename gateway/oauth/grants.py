"""The three ways to a token for an app."""

import asyncio
import time

from msgspec.structs import replace

from gateway.config.schema import OAuth
from gateway.oauth.discovery import find_issuer
from gateway.oauth.tokens import ACCESS_TOKEN, Client, Refused, Token, target
from gateway.oauth.vault import Login, LoginNeeded, Vault, run_login
from gateway.oauth.web import Web, unauthorized
from gateway.protocol.calls import Credential
from gateway.protocol.faults import Outage
from gateway.runtime.log import log

_ASSUMED_LIFE = 300.0
_REREAD_AFTER = 1.0
_ENDED = "the door's login to this app has ended"


class Direct:
    """The grants that need no person. The config alone says where they go; the app has no say."""

    def __init__(self, web: Web, oauth: OAuth, issuer: str, resource: str) -> None:
        self._web = web
        self._oauth = oauth
        self._issuer = issuer
        self._target = target(oauth, resource, oauth.scopes)
        self._client = Client(oauth.token_url, oauth.client_id, oauth.client_secret) if oauth.token_url else None

    async def as_door(self) -> Token:
        return await self._ask({"grant_type": "client_credentials"})

    async def as_caller(self, credential: Credential) -> Token:
        token = await self._ask(
            {
                "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
                "subject_token": credential.token,
                "subject_token_type": ACCESS_TOKEN,
                "requested_token_type": ACCESS_TOKEN,
            }
        )
        if credential.token in token.access:
            raise unauthorized("the issuer handed back the caller's own token; have it issue one for the app")
        return token

    async def _ask(self, form: dict[str, str]) -> Token:
        client = self._client or await self._discover()
        try:
            return await client.ask(self._web, form | self._target, _ASSUMED_LIFE)
        except Outage as outage:
            moved = not isinstance(outage, Refused) or outage.error.startswith("HTTP")
            if moved and not self._oauth.token_url:
                self._client = None
            raise

    async def _discover(self) -> Client:
        issuer, oauth = await find_issuer(self._web, self._issuer, "token_endpoint"), self._oauth
        url = issuer.endpoint("token_endpoint")
        self._client = Client(url, oauth.client_id, oauth.client_secret, issuer.wants_secret_in_body)
        return self._client


class Stored:
    """What `fleetdoor login` left, refreshed by whichever process needs it first."""

    def __init__(self, web: Web, oauth: OAuth, name: str, vault: Vault) -> None:
        self._web = web
        self._oauth = oauth
        self._name = name
        self._vault = vault

    async def token(self, rejected: str) -> Token:
        login = self._vault.read()
        if _is_spent(login.token, rejected):
            async with self._vault.locked():
                login = self._vault.read()
                if _is_spent(login.token, rejected):
                    login = await self._refresh(login, rejected)
        # So that a new login, or the removal of this one, is soon seen.
        return replace(login.token, renew_at=min(login.token.renew_at, time.time() + _REREAD_AFTER))

    async def _refresh(self, login: Login, rejected: str) -> Login:
        old = login.token
        if not old.refresh:
            if old.expires <= time.time():
                raise LoginNeeded(self._name, _ENDED)
            if old.access == rejected:
                raise LoginNeeded(self._name, "the app no longer accepts the door's login")
            return login
        client = replace(login.client, secret=self._oauth.client_secret or login.client.secret)
        form = {"grant_type": "refresh_token", "refresh_token": old.refresh} | target(self._oauth, login.resource)
        try:
            new = await client.ask(self._web, form)
        except Refused as refusal:
            if refusal.error != "invalid_grant":
                raise unauthorized(f"{refusal.message}, or {run_login(self._name)}") from None
            await self._keep(replace(login, token=Token("", 0, 0)))
            raise LoginNeeded(self._name, _ENDED) from None
        return await self._keep(replace(login, token=replace(new, refresh=new.refresh or old.refresh)))

    async def _keep(self, login: Login) -> Login:
        try:
            await asyncio.to_thread(self._vault.write, login)
        except Outage as outage:
            log.error("cannot store a renewed login", app=self._name, error=outage.message)
        return login


def _is_spent(token: Token, rejected: str) -> bool:
    return token.renew_at <= time.time() or token.access == rejected

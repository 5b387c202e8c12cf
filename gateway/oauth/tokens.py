"""Asking a token endpoint."""

import base64
import re
import time
from urllib.parse import quote

from msgspec import Struct

from gateway.config.schema import OAuth
from gateway.config.urls import origin
from gateway.oauth.web import Web, unauthorized
from gateway.protocol.faults import Outage, Reason

ACCESS_TOKEN = "urn:ietf:params:oauth:token-type:access_token"
_FOR_ACCESS = (None, ACCESS_TOKEN, "urn:ietf:params:oauth:token-type:jwt")
_FITS_A_HEADER = re.compile(r"[!-~]{1,16384}")
_MARGIN = 30.0
_LONGEST_LIFE = 10 * 365 * 86400.0

# Only these codes are repeated: anything else that an issuer writes might quote the request.
_FIXES = {
    "invalid_client": "check oauth.client_id and oauth.client_secret",
    "unauthorized_client": "allow this grant for the client at the issuer",
    "unsupported_grant_type": "enable this grant at the issuer, or change oauth.grant",
    "invalid_scope": "check oauth.scopes",
    "invalid_target": "register the app's URL as a resource at the issuer, and check oauth.audience",
    "invalid_grant": "sign in again",
    "invalid_request": "check the app's oauth settings, and what the issuer allows this client",
    "access_denied": "allow it at the issuer",
}


class Token(Struct, frozen=True):
    """Times are on the wall clock, which processes share and which runs while a laptop sleeps."""

    access: str
    renew_at: float
    expires: float
    refresh: str = ""


class Refused(Outage):
    def __init__(self, url: str, status: int, error: str) -> None:
        self.error = error if error in _FIXES else f"HTTP {status}"
        fix = _FIXES.get(error, "check the app's oauth settings")
        super().__init__(Reason.UNAUTHORIZED, f"{origin(url)} refused a token ({self.error}); {fix}")


class _Answer(Struct):
    access_token: str = ""
    token_type: str = "bearer"
    issued_token_type: str | None = None
    expires_in: float | None = None
    refresh_token: str | None = None
    error: str | None = None


class Client(Struct, frozen=True):
    """The door, as one issuer knows it."""

    token_url: str
    id: str
    secret: str = ""
    secret_in_body: bool = False

    async def ask(self, web: Web, form: dict[str, str], assumed_life: float = _LONGEST_LIFE) -> Token:
        headers = {}
        if self.secret and not self.secret_in_body:
            pair = f"{quote(self.id, safe='')}:{quote(self.secret, safe='')}"
            headers["Authorization"] = "Basic " + base64.b64encode(pair.encode()).decode()
        else:
            form = form | {"client_id": self.id} | ({"client_secret": self.secret} if self.secret else {})
        asked = time.time()
        reply = await web.ask("POST", self.token_url, headers, data=form)
        answer = reply.read(_Answer) or _Answer()
        if reply.status != 200 or answer.error:
            raise Refused(self.token_url, reply.status, answer.error or "")
        is_bearer = answer.token_type.lower() == "bearer" and answer.issued_token_type in _FOR_ACCESS
        if not is_bearer or not _FITS_A_HEADER.fullmatch(answer.access_token):
            raise unauthorized(f"{origin(self.token_url)} sent no usable bearer token; check the app's oauth settings")
        life = min(answer.expires_in, _LONGEST_LIFE) if answer.expires_in and answer.expires_in > 0 else assumed_life
        expires = asked + life
        return Token(answer.access_token, expires - min(_MARGIN, life / 2), expires, answer.refresh_token or "")


def target(oauth: OAuth, resource: str, scopes: list[str] | None = None) -> dict[str, str]:
    """The parameters that say what a token is for."""
    wanted = {"resource": resource, "audience": oauth.audience, "scope": " ".join(scopes or ())}
    return {name: value for name, value in wanted.items() if value}

"""From an issuer's JWT to a `Caller`."""

import time
import warnings
from collections.abc import Callable
from typing import Annotated, Any

import msgspec
from joserfc import jws
from joserfc.errors import JoseError
from joserfc.jwk import Key
from msgspec import Meta, Struct

from gateway.config.oauth_rules import ALGORITHMS
from gateway.config.schema import Oidc
from gateway.oauth.jwks import IssuerKeys
from gateway.protocol.calls import Caller
from gateway.protocol.faults import Code, Fault

_MAX_TOKEN = 16 << 10
_CLOCK_SKEW = 60  # for `nbf` alone: a token that has expired has expired
_UNREADABLE = (JoseError, ValueError, TypeError, RecursionError)

# RFC 9864 renames the algorithm, but issuers still sign with the old name.
warnings.filterwarnings("ignore", "EdDSA is deprecated")


class _Header(Struct):
    alg: str
    kid: str | None = None
    typ: str = ""


class _Claims(Struct):
    iss: str
    aud: str | list[str]
    sub: Annotated[str, Meta(min_length=1, max_length=255)]
    exp: float
    nbf: float = 0
    cnf: Any = None


class Verifier:
    def __init__(self, oidc: Oidc, clock: Callable[[], float] = time.monotonic) -> None:
        """`clock` ages the keys. Tokens go by the wall clock."""
        self._oidc = oidc
        self._algorithms = [name for name in oidc.algorithms if name in ALGORITHMS]
        self._registry = jws.JWSRegistry(algorithms=self._algorithms, strict_check_header=False)
        self._registry.max_header_length = _MAX_TOKEN  # it may carry a certificate chain
        self._keys = IssuerKeys(oidc, clock)

    async def verify(self, token: str) -> tuple[Caller, float]:
        """The caller, and when the token expires. What needs no key is checked first, so junk costs no request."""
        if len(token) > _MAX_TOKEN:
            raise _refusal("is larger than 16 KiB")
        try:
            signed = jws.extract_compact(token.encode("ascii"), registry=self._registry)
            header = msgspec.convert(signed.protected, _Header)
            payload = msgspec.json.decode(signed.payload, type=dict[str, Any])
        except _UNREADABLE:
            raise _refusal("is not a signed JWT") from None
        try:
            claims = msgspec.convert(payload, _Claims)
        except (ValueError, OverflowError):
            raise _refusal("lacks a valid iss, aud, sub, exp or nbf") from None
        self._check(header, claims)

        def signed_by(key: Key) -> bool:
            try:
                return jws.validate_compact(signed, key, registry=self._registry)
            except _UNREADABLE:
                return False

        if not await self._keys.vouch(header.kid, signed_by):
            raise _refusal("is not signed by a current key of the issuer")
        return Caller(claims.sub, self._roles(payload), self._org(payload)), claims.exp

    def _check(self, header: _Header, claims: _Claims) -> None:
        kind, now = header.typ.lower().removeprefix("application/"), time.time()
        if header.alg not in self._algorithms:
            raise _refusal("is signed with an algorithm that is not in auth.oidc.algorithms")
        if kind.endswith("+jwt") and kind != "at+jwt":
            raise _refusal("is not an access token")
        if claims.iss != self._oidc.issuer:
            raise _refusal("is from another issuer")
        if _names(self._oidc.audience).isdisjoint(_names(claims.aud)):
            raise _refusal("is for another audience")
        if claims.exp <= now:
            raise _refusal("has expired")
        if claims.nbf > now + _CLOCK_SKEW:
            raise _refusal("is not valid yet")
        if claims.cnf is not None:
            raise _refusal("is bound to a key of its holder, and the door takes only bearer tokens")

    def _roles(self, payload: dict[str, Any]) -> tuple[str, ...]:
        claim, role_map = _find(payload, self._oidc.role_claim), self._oidc.role_map
        values = claim.split() if isinstance(claim, str) else claim if isinstance(claim, list) else ()
        roles = [value for value in values if isinstance(value, str) and value]
        if role_map is not None:
            roles = [role_map[value] for value in roles if value in role_map]
        return tuple(dict.fromkeys(roles))

    def _org(self, payload: dict[str, Any]) -> str:
        claim = _find(payload, self._oidc.org_claim) if self._oidc.org_claim else None
        return str(claim) if type(claim) in (str, int) else ""

    async def close(self) -> None:
        await self._keys.close()


def _names(audience: str | list[str]) -> set[str]:
    return {audience} if isinstance(audience, str) else set(audience)


def _find(claims: object, path: str) -> object:
    """A name may hold dots of its own, as `https://example.com/roles` does."""
    if not isinstance(claims, dict):
        return None
    if path in claims:
        return claims[path]
    inner = (_find(claims.get(path[:at]), path[at + 1 :]) for at, letter in enumerate(path) if letter == ".")
    return next((value for value in inner if value is not None), None)


def _refusal(why: str) -> Fault:
    return Fault(Code.UNAUTHENTICATED, f"the token {why}")

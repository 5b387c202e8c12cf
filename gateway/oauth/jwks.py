"""The issuer's public keys, as they are now."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from joserfc.errors import JoseError
from joserfc.jwk import JWKRegistry, Key
from msgspec import Struct

from gateway.config.schema import Oidc
from gateway.oauth.discovery import find_issuer
from gateway.oauth.web import TIMEOUT, Web, unreachable
from gateway.protocol.faults import Code, Fault, Outage
from gateway.runtime.chores import Chores
from gateway.runtime.log import log

FRESH_FOR = 300.0
USABLE_FOR = 3600.0  # while the issuer is down
PAUSE = 2.0  # after a fetch that failed, or that a stranger's token could have caused
_MAX_KEYS = 100
_SHORTEST_MODULUS = 342  # 2048 bits, in base64
_NEVER = float("-inf")


class _KeySet(Struct):
    keys: list[Any]


class IssuerKeys:
    def __init__(self, oidc: Oidc, clock: Callable[[], float]) -> None:
        self._oidc = oidc
        self._clock = clock
        self._web = Web()
        self._chores = Chores()
        self._keys: list[Key] = []
        self._fetched = self._quiet_until = _NEVER
        self._failing = False
        self._fetching: asyncio.Task[None] | None = None

    async def vouch(self, kid: object, signed_by: Callable[[Key], bool]) -> bool:
        """Whether one of the keys passes `signed_by`. Raises a `Fault` if that cannot be known."""
        began = self._clock()
        if began - self._fetched > FRESH_FOR:
            # An issuer that is known to be down keeps nobody waiting while the old keys still serve.
            await self._refresh(wait=not self._failing or began - self._fetched > USABLE_FOR)
        if any(map(signed_by, self._named(kid))):
            return True
        tried = self._keys
        if self._fetched < began:
            await self._refresh(pause=PAUSE)
        named = self._named(kid)
        if self._failing and not named:
            raise _out_of_service()
        return self._keys is not tried and any(map(signed_by, named))

    def _named(self, kid: object) -> list[Key]:
        if self._clock() - self._fetched > USABLE_FOR:
            raise _out_of_service()
        return [key for key in self._keys if kid is None or key.kid == kid]

    async def _refresh(self, *, wait: bool = True, pause: float = 0) -> None:
        if self._fetching is None and self._clock() >= self._quiet_until:
            self._fetching = self._chores.start(self._fetch(pause))
        if wait and self._fetching is not None:
            await asyncio.wait([self._fetching], timeout=TIMEOUT)

    async def _fetch(self, pause: float) -> None:
        try:
            self._keys = await self._download()
            self._fetched, self._failing = self._clock(), False
        except Outage as outage:
            if not self._failing:
                log.warning("cannot get the issuer's keys", error=outage.message)
            self._failing, pause = True, PAUSE
        finally:
            self._fetching, self._quiet_until = None, self._clock() + pause

    async def _download(self) -> list[Key]:
        url = self._oidc.jwks_url or (await find_issuer(self._web, self._oidc.issuer, "jwks_uri")).endpoint("jwks_uri")
        async for published in self._web.documents([url], _KeySet):
            return [key for entry in published.keys[:_MAX_KEYS] if (key := _usable(entry)) is not None]
        raise unreachable(url, "sent no key set")

    async def close(self) -> None:
        await self._chores.close()
        await self._web.aclose()


def _usable(entry: Any) -> Key | None:
    """A key that is odd, weak or not private to the issuer is left out, and the rest still serve."""
    with suppress(JoseError, ValueError, TypeError, KeyError):
        strong = entry["kty"] in ("EC", "OKP") or (entry["kty"] == "RSA" and len(entry["n"]) >= _SHORTEST_MODULUS)
        if strong and "d" not in entry:
            return JWKRegistry.import_key(entry)
    return None


def _out_of_service() -> Fault:
    why = "the door cannot get its issuer's keys to check this token; try again later"
    return Fault(Code.OUT_OF_SERVICE, why, headers=((b"retry-after", b"%d" % PAUSE),))

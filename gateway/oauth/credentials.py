"""The `Authorization` header toward one app."""

import asyncio
import hashlib
import time
from dataclasses import dataclass

from gateway.config.schema import Config
from gateway.config.urls import resource_of
from gateway.oauth.grants import Direct, Stored
from gateway.oauth.tokens import Token
from gateway.oauth.vault import LoginNeeded, Vault
from gateway.oauth.web import TIMEOUT, Web, unauthorized
from gateway.protocol import headers
from gateway.protocol.calls import NOBODY, Call, Credential
from gateway.protocol.faults import Outage, Reason
from gateway.runtime.chores import Chores
from gateway.runtime.recent import Recent

_MAX_TOKENS = 10_000
_MAX_REQUESTS = 256
_PAUSE = 1.0  # after the issuer failed or refused
# An app that takes no token at all must not turn every call into a request to the issuer.
_REPLACEMENTS, _REPLACEMENT_WINDOW = 3, 10.0


@dataclass(slots=True)
class _Slot:
    """The token of one identity: the door's, or a caller's."""

    token: Token | None = None
    line: bytes = b""
    rejected: str = ""
    replaced_at: tuple[float, ...] = ()
    renewal: "asyncio.Task[bytes | Outage] | None" = None
    failure: Outage | None = None
    failed_at: float = 0


class AppCredentials:
    def __init__(self, name: str, config: Config, key: bytes) -> None:
        app, oidc = config.apps[name], config.auth.oidc
        assert app.oauth is not None
        self._per_caller = app.oauth.grant == "token_exchange"
        self._web = Web()
        self._chores = Chores()
        issuer = app.oauth.issuer or (oidc.issuer if oidc and self._per_caller else "")
        self._grant: Direct | Stored
        if app.oauth.grant == "authorization_code":
            self._grant = Stored(self._web, app.oauth, name, Vault(name, config, key))
        else:
            self._grant = Direct(self._web, app.oauth, issuer, resource_of(app))
        self._own = _Slot()
        self._callers: Recent[bytes, _Slot] = Recent(_MAX_TOKENS)

    async def authorization(self, call: Call) -> bytes:
        """The header line. Under token exchange the door has no identity of its own, so its probes get no line."""
        if self._per_caller:
            if call.caller is NOBODY:
                return b""
            _check_exchangeable(call.credential)
        slot = self._slot(call)
        if slot.token is not None and time.time() < slot.token.renew_at:
            return slot.line
        result = await self._renewed(slot, call.credential)
        if isinstance(result, bytes):
            return result
        if result.reason is Reason.UNREACHABLE and slot.token is not None and time.time() < slot.token.expires:
            return slot.line
        raise Outage(result.reason, result.message)  # each caller's own, since later stages write to it

    def rejected(self, call: Call) -> bool:
        """The app answered 401 to `call.authorization`. True if another token is worth one more try."""
        if self._per_caller and (call.caller is NOBODY or not call.credential.token):
            return False
        slot, now = self._slot(call), time.monotonic()
        if slot.token is None or slot.line not in call.authorization:
            return True  # another call got there first
        if len(slot.replaced_at) == _REPLACEMENTS and now - slot.replaced_at[0] < _REPLACEMENT_WINDOW:
            return False
        slot.replaced_at = (*slot.replaced_at, now)[-_REPLACEMENTS:]
        slot.rejected, slot.token = slot.token.access, None
        return True

    def _slot(self, call: Call) -> _Slot:
        if not self._per_caller:
            return self._own
        # By token, not by caller: one person's tokens may carry different rights.
        key = hashlib.sha256(call.credential.token.encode()).digest()
        return self._callers.use(key) or self._callers.put(key, _Slot())

    async def _renewed(self, slot: _Slot, credential: Credential) -> bytes | Outage:
        if slot.renewal is None:
            if slot.failure is not None and time.monotonic() - slot.failed_at < _PAUSE:
                return slot.failure
            if len(self._chores) >= _MAX_REQUESTS:
                return Outage(Reason.UNREACHABLE, "too many callers are waiting for the issuer; try again")
            slot.renewal = self._chores.start(self._renew(slot, credential))
        return await asyncio.shield(slot.renewal)  # a caller that leaves must not lose a rotated refresh token

    async def _renew(self, slot: _Slot, credential: Credential) -> bytes | Outage:
        rejected, slot.rejected = slot.rejected, ""
        try:
            if isinstance(self._grant, Stored):
                slot.token = await self._grant.token(rejected)
            else:
                slot.token = await (self._grant.as_caller(credential) if self._per_caller else self._grant.as_door())
        except LoginNeeded as outage:  # looking again costs the issuer nothing
            slot.token = None
            return outage
        except Outage as outage:
            slot.failure, slot.failed_at = Outage(outage.reason, outage.message), time.monotonic()
            return slot.failure
        finally:
            slot.renewal = None
        slot.line = headers.line(b"Authorization", b"Bearer " + slot.token.access.encode())
        return slot.line

    async def close(self) -> None:
        if isinstance(self._grant, Stored):
            await self._chores.settle(TIMEOUT)  # a refresh that is under way holds the only live refresh token
        await self._chores.close()
        await self._web.aclose()


def _check_exchangeable(credential: Credential) -> None:
    if not credential.token:
        raise unauthorized("this app acts as its caller; sign in to the door with an OIDC token, not a key")
    if credential.expires <= time.time():
        raise unauthorized("the caller's token has expired; sign in again")

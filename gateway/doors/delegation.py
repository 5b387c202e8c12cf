"""Apps that act for their callers.

With each call such an app gets a short-lived *token*, which is that caller's credential on the apps' own socket, and a
*grant*. A grant is safe to store: only with the app's key does it give a new token, while the caller is still valid.
"""

import hmac
from collections.abc import Awaitable
from time import time

from msgspec import Struct
from msgspec.structs import replace

from gateway.doors.identity import Holder, Identity, bearer
from gateway.protocol import headers
from gateway.protocol.calls import APP_PREFIX, Call, Caller, Credential, Handler, Outcome
from gateway.protocol.faults import Code, Fault, Refusal
from gateway.protocol.seal import Seal

TOKEN_LIFE = 300
MAX_DEPTH = 4


class _Grant(Struct, array_like=True):
    app: str
    caller: Caller
    key: str
    expires: float | None
    depth: int


class Delegation:
    def __init__(self, seal: Seal, identity: Identity | None) -> None:
        self._seal = seal
        self._identity = identity
        self.apps: set[str] = set()

    def app_key(self, app: str) -> str:
        return self._seal.close(app, "app key")

    def guard(self, inner: Handler, app: str) -> Handler:
        def handle(call: Call) -> Awaitable[Outcome]:
            if call.route is None:
                return inner(call)
            held = call.credential
            if held.depth >= MAX_DEPTH:
                raise Refusal(Code.REFUSED, f"apps may act for a caller at most {MAX_DEPTH} deep")
            expires = None if held.expires == float("inf") else held.expires
            grant = _Grant(app, call.caller, held.key, expires, held.depth + 1)
            values = {
                b"X-Fleetdoor-Token": self._token(grant),
                b"X-Fleetdoor-Grant": self._seal.close(grant, "grant"),
                b"X-Fleetdoor-Depth": str(held.depth),
                b"X-User-Trusted": str(call.caller.trusted).lower(),
            }
            lines = b"".join(headers.line(name, value.encode()) for name, value in values.items())
            return inner(replace(call, authorization=lines))

        return handle

    def _token(self, grant: _Grant) -> str:
        return self._seal.close((grant, int(time()) + TOKEN_LIFE), "token")

    async def _holder(self, grant: _Grant) -> Holder:
        credential = Credential(grant.key, grant.expires or float("inf"), depth=grant.depth)
        if grant.app not in self.apps or (grant.key and self._identity is None):
            raise Fault(Code.UNAUTHENTICATED, "the delegation no longer holds")
        if self._identity is None:
            return Holder(grant.caller, credential, 0)
        await self._identity.catch_up(grant.key)
        if fault := self._identity.lapsed(credential, expiry=True):
            raise fault
        return Holder(self._identity.vetted(grant.caller), credential, 0)

    async def check(self, header: bytes | None) -> Holder:
        """For the apps' own socket. An app by itself has no role."""
        text = bearer(header).decode()
        if (token := self._seal.open(text, tuple[_Grant, int], "token")) and token[1] > time():
            return await self._holder(token[0])
        for app in self.apps:
            if hmac.compare_digest(text, self.app_key(app)):
                return Holder(Caller(APP_PREFIX + app), Credential(depth=1), 0)
        raise Fault(Code.UNAUTHENTICATED, "the token is unknown or has expired")

    async def renew(self, asker: Caller, sealed: str) -> str:
        grant = self._seal.open(sealed, _Grant, "grant")
        if grant is None or asker != Caller(APP_PREFIX + grant.app):
            raise Refusal(Code.FORBIDDEN, "this is not a grant to this app")
        try:
            await self._holder(grant)
        except Fault as fault:
            if fault.kind is not Code.UNAUTHENTICATED:
                raise
            raise Refusal(Code.FORBIDDEN, f"the caller is no longer valid: {fault.message}") from None
        return self._token(grant)

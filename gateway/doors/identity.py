"""From an `Authorization` header to a caller."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic, time
from typing import NamedTuple

from msgspec.structs import replace

from gateway.config.roles import roles_of
from gateway.config.schema import Config
from gateway.protocol.calls import APP_PREFIX, Caller, Credential
from gateway.protocol.faults import Code, Fault
from gateway.runtime.chores import Chores
from gateway.runtime.log import log
from gateway.runtime.recent import Recent
from gateway.store import keys
from gateway.store.database import StoreError
from gateway.store.keys import Key
from gateway.store.state import State

Verify = Callable[[str], Awaitable[tuple[Caller, float]]]

REFRESH_EVERY = 0.4
TRUST_WITHOUT_STORE = 10.0  # how long keys are believed while revocations cannot be read
_REMEMBER_TOKEN = 300.0
_MAX_HEADER = 16384


class Holder(NamedTuple):
    caller: Caller
    credential: Credential
    until: float  # when its header must be checked again, on the wall clock


def bearer(header: bytes | None) -> bytes:
    scheme, _, token = (header or b"").partition(b" ")
    if scheme.lower() != b"bearer" or not token.strip() or len(token) > _MAX_HEADER or not token.isascii():
        raise Fault(Code.UNAUTHENTICATED, "a credential is needed: send Authorization: Bearer <key>")
    return token.strip()


class Identity:
    def __init__(self, config: Config, state: State, verify: Verify | None) -> None:
        self._state = state
        self._verify = verify
        self._holders: Recent[bytes | None, Holder] = Recent(50_000)
        self._chores = Chores()
        self._reading: asyncio.Task[None] | None = None
        self._version = -1
        self._adopt(monotonic(), self._changed_keys())
        self.configure(config)
        self._chores.start(self._keep_fresh())

    def configure(self, config: Config) -> None:
        self._trusted = {name for name, role in roles_of(config).items() if role.trusted}
        self._holders.clear()

    def vetted(self, caller: Caller) -> Caller:
        return replace(caller, trusted=not self._trusted.isdisjoint(caller.roles))

    def known(self, header: bytes | None) -> Holder | None:
        holder = self._holders.get(header)
        return holder if holder is not None and time() < holder.until else None

    async def check(self, header: bytes | None) -> Holder:
        token = bearer(header)
        if self._verify is None or token.startswith(keys.PREFIX.encode()):
            holder = await self._by_key(keys.hash_of(token))
        else:
            caller, expires = await self._verify(token.decode())
            if caller.id in self._names or caller.id in keys.RESERVED_NAMES or caller.id.startswith(APP_PREFIX):
                raise Fault(Code.UNAUTHENTICATED, "the token's subject is the name of a key, or a reserved one")
            credential = Credential(expires=expires, token=token.decode())
            holder = Holder(self.vetted(caller), credential, min(expires, time() + _REMEMBER_TOKEN))
        return self._holders.put(header, holder)

    async def catch_up(self, digest: str) -> None:
        """A key may have been made a moment ago, even after a read that is still under way began."""
        for _ in range(1 if self._reading is None or self._reading.done() else 2):
            if digest and digest not in self._live:
                await self._refresh()

    async def _by_key(self, digest: str) -> Holder:
        await self.catch_up(digest)
        key = self._live.get(digest)
        expires = float("inf") if key is None or key.expires is None else key.expires / 1e6
        credential = Credential(digest, expires)
        if fault := self.lapsed(credential, expiry=True):
            raise fault
        assert key is not None
        return Holder(self.vetted(Caller(key.name, (key.role,), key.org)), credential, expires)

    def lapsed(self, credential: Credential, *, expiry: bool) -> Fault | None:
        """Why a credential no longer holds. Without `expiry`, only revocation counts."""
        if credential.key:
            if expiry and monotonic() - self._fresh_at > TRUST_WITHOUT_STORE:
                return Fault(
                    Code.OUT_OF_SERVICE,
                    "keys cannot be checked: their database does not answer. The request did not run.",
                )
            if credential.key not in self._live:
                return Fault(Code.UNAUTHENTICATED, "the key is unknown or revoked")
        if expiry and credential.expires <= time():
            return Fault(Code.UNAUTHENTICATED, "the credential has expired")
        return None

    def _changed_keys(self) -> tuple[int, list[Key]] | None:
        version = self._state.keys.version()
        return None if version == self._version else (version, self._state.keys.all())

    def _adopt(self, asked_at: float, fetched: tuple[int, list[Key]] | None) -> None:
        self._fresh_at = asked_at
        if fetched is not None:
            self._version, found = fetched
            self._live = {key.hash: key for key in found if not key.revoked}
            self._names = {key.name for key in found}
            for header in [h for h, held in self._holders.items() if self.lapsed(held.credential, expiry=False)]:
                del self._holders[header]

    async def _refresh(self) -> None:
        async def read() -> None:
            asked_at = monotonic()
            with suppress(StoreError):
                self._adopt(asked_at, await self._state.database.run(self._changed_keys))

        if self._reading is None or self._reading.done():
            self._reading = self._chores.start(read())
        await asyncio.wait([self._reading], timeout=1)

    async def _keep_fresh(self) -> None:
        stale = False
        while True:
            await asyncio.sleep(REFRESH_EVERY)
            await self._refresh()
            was_stale, stale = stale, monotonic() - self._fresh_at > TRUST_WITHOUT_STORE
            if stale and not was_stale:
                self._holders.clear()
                log.error("keys cannot be read, and are refused until they can")

    async def close(self) -> None:
        await self._chores.close()

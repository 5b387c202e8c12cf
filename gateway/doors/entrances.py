"""Each socket has its own way of knowing who is there."""

from collections.abc import Mapping
from typing import Protocol

from gateway.doors.delegation import Delegation
from gateway.doors.identity import Holder, Identity
from gateway.protocol.calls import LOCAL_ADMIN, TRUSTED_CHANNEL, Credential
from gateway.protocol.faults import Code, Fault, Refusal

_LOCAL = Holder(LOCAL_ADMIN, TRUSTED_CHANNEL, 0)
_SIGNS_OF_A_PROXY = (b"forwarded", b"x-forwarded-for", b"x-forwarded-host", b"x-real-ip")


class Entrance(Protocol):
    def known(self, headers: Mapping[bytes, bytes]) -> Holder | None:
        """Who it is, where that takes no waiting."""

    async def check(self, headers: Mapping[bytes, bytes]) -> Holder: ...

    def lapsed(self, credential: Credential, *, expiry: bool) -> Fault | None: ...


class Local:
    """Whoever can connect is the local admin: the admin socket, and `auth.mode = "none"`."""

    def known(self, headers: Mapping[bytes, bytes]) -> Holder | None:
        return _LOCAL if headers.keys().isdisjoint(_SIGNS_OF_A_PROXY) else None

    async def check(self, headers: Mapping[bytes, bytes]) -> Holder:
        raise Refusal(Code.FORBIDDEN, "a door without authentication takes no request through a proxy")

    def lapsed(self, credential: Credential, *, expiry: bool) -> Fault | None:
        return None


class Public:
    def __init__(self, identity: Identity) -> None:
        self._identity = identity
        self.lapsed = identity.lapsed

    def known(self, headers: Mapping[bytes, bytes]) -> Holder | None:
        return self._identity.known(headers.get(b"authorization"))

    async def check(self, headers: Mapping[bytes, bytes]) -> Holder:
        return await self._identity.check(headers.get(b"authorization"))


class ForApps:
    def __init__(self, delegation: Delegation, identity: Identity | None) -> None:
        self._delegation = delegation
        self.lapsed = (identity or Local()).lapsed

    def known(self, headers: Mapping[bytes, bytes]) -> Holder | None:
        return None

    async def check(self, headers: Mapping[bytes, bytes]) -> Holder:
        return self._delegation.check(headers.get(b"authorization"))

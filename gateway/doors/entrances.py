"""Each socket has its own way of knowing who is there."""

from collections.abc import Mapping
from typing import Protocol

from msgspec.structs import replace

from gateway.config.roles import roles_of
from gateway.config.schema import Config
from gateway.doors.delegation import Delegation
from gateway.doors.identity import Holder, Identity
from gateway.doors.requests import Lapsed
from gateway.protocol.calls import LOCAL_ADMIN, TRUSTED_CHANNEL
from gateway.protocol.faults import Code, Refusal

_SIGNS_OF_A_PROXY = frozenset({b"forwarded", b"x-forwarded-for", b"x-forwarded-host", b"x-real-ip"})


class Entrance(Protocol):
    def known(self, headers: Mapping[bytes, bytes]) -> Holder | None:
        """Who it is, where that takes no waiting."""

    async def check(self, headers: Mapping[bytes, bytes]) -> Holder: ...

    @property
    def lapsed(self) -> Lapsed | None: ...


class Local:
    """Whoever can connect is the local admin: the admin socket, and `auth.mode = "none"`."""

    lapsed = None

    def __init__(self, config: Config) -> None:
        self.configure(config)

    def configure(self, config: Config) -> None:
        self.caller = replace(LOCAL_ADMIN, trusted=bool(roles_of(config)["admin"].trusted))
        self._holder = Holder(self.caller, TRUSTED_CHANNEL, 0)

    def known(self, headers: Mapping[bytes, bytes]) -> Holder | None:
        return self._holder if _SIGNS_OF_A_PROXY.isdisjoint(headers) else None

    async def check(self, headers: Mapping[bytes, bytes]) -> Holder:
        raise Refusal(Code.FORBIDDEN, "a door without authentication takes no request through a proxy")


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
        self.lapsed = identity.lapsed if identity else None

    def known(self, headers: Mapping[bytes, bytes]) -> Holder | None:
        return None

    async def check(self, headers: Mapping[bytes, bytes]) -> Holder:
        return await self._delegation.check(headers.get(b"authorization"))

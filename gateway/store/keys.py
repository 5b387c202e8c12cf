"""API keys. Only their hashes are stored. A key is 256 random bits, so a fast hash is enough."""

import hashlib
import re
import secrets
from time import time_ns
from typing import NamedTuple

from gateway import CommandError
from gateway.protocol.calls import LOCAL_ADMIN
from gateway.protocol.events import DOOR, STRANGER, Category, event
from gateway.store.audit import AuditLog
from gateway.store.database import Database

PREFIX = "fd_"
RESERVED_NAMES = frozenset({LOCAL_ADMIN.id, DOOR, STRANGER})


class Key(NamedTuple):
    hash: str
    name: str
    role: str
    org: str
    created: int
    expires: int | None
    revoked: int | None

    @property
    def state(self) -> str:
        expired = self.expires is not None and self.expires <= time_ns() // 1000
        return "revoked" if self.revoked else "expired" if expired else "active"


def hash_of(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()


class Keys:
    """A key's name is its caller's identity. A new key under an old name is the same caller."""

    def __init__(self, database: Database, audit: AuditLog | None) -> None:
        self._database = database
        self._audit = audit

    def all(self) -> list[Key]:
        return [Key(*row) for row in self._database.query("SELECT * FROM keys ORDER BY created")]

    def version(self) -> int:
        return int(self._database.query("SELECT value FROM counters WHERE name = 'keys'")[0][0])

    def _named(self, name: str) -> list[Key]:
        return [Key(*row) for row in self._database.query("SELECT * FROM keys WHERE name = ?", [name])]

    def create(self, name: str, role: str, org: str = "", expires: int | None = None) -> str:
        if not re.fullmatch(r"\w[\w.@+-]{0,99}", name) or name in RESERVED_NAMES:
            reserved = ", ".join(sorted(RESERVED_NAMES))
            raise CommandError(f"a key's name has up to 100 letters, digits and _ . @ + -, and is none of {reserved}")
        if not org.isprintable() or len(org) > 200:
            raise CommandError("an organisation has up to 200 printable characters")
        key = PREFIX + secrets.token_hex(32)
        with self._database.writing():
            if any(other.state == "active" for other in self._named(name)):
                raise CommandError(f"an active key is already named {name}; revoke it first, or choose another name")
            self._database.insert("keys", [(hash_of(key.encode()), name, role, org, time_ns() // 1000, expires, None)])
            self._changed("key_create", f"{name} ({role})")
        return key

    def revoke(self, name: str) -> None:
        with self._database.writing():
            if not name.isprintable() or all(key.revoked for key in self._named(name)):
                raise CommandError(f"no key that is still in force is named {name}; see `fleetdoor keys list`")
            sql = "UPDATE keys SET revoked = ? WHERE name = ? AND revoked IS NULL"
            self._database.query(sql, [time_ns() // 1000, name])
            self._changed("key_revoke", name)

    def adopt(self, keys: list[Key]) -> int:
        """Adds those that are new, within a transaction that is already open."""
        own = self.all()
        hashes = {key.hash for key in own}
        new = [key for key in keys if key.hash not in hashes]
        active = {key.name for key in own if key.state == "active"}
        for key in new:
            if key.state == "active" and key.name in active:
                raise CommandError(f"both databases have an active key named {key.name}; revoke one of them first")
        if new:
            self._database.insert("keys", new)
            self._changed("key_import", f"{len(new)} keys")
        return len(new)

    def _changed(self, action: str, target: str) -> None:
        self._database.query("UPDATE counters SET value = value + 1 WHERE name = 'keys'")
        if self._audit is not None:
            self._audit.extend([event(LOCAL_ADMIN.id, Category.TRUST_ENFORCEMENT, action, target)])

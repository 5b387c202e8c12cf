"""Roles, and the globs over `app/name` that say what each may use."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase, translate

from gateway.config.schema import Config, Role

GATE = "gate"
STAFF = frozenset({"admin", "operator"})  # who may read the audit log and run the door

_BUILT_IN = {
    "admin": Role(trusted=True),
    "service": Role(trusted=True),
    "operator": Role(),
    "developer": Role(),
    "viewer": Role(allow=[]),
    GATE: Role(allow=[]),
}


def roles_of(config: Config) -> dict[str, Role]:
    """Every role, with what the config left unset filled in."""
    roles = {}
    for name in _BUILT_IN | config.roles:
        base, own = _BUILT_IN.get(name, Role()), config.roles.get(name, Role())
        allow = next(patterns for patterns in (own.allow, base.allow, ["*"]) if patterns is not None)
        trusted = bool(base.trusted if own.trusted is None else own.trusted)
        roles[name] = Role(allow=allow, deny=own.deny, confirm=own.confirm, trusted=trusted)
    return roles


def split(pattern: str) -> tuple[str, str]:
    """The globs for the app and for the name. With no slash, a pattern is about names in any app."""
    app, slash, name = pattern.partition("/")
    return (app, name) if slash else ("*", pattern)


class Globs:
    def __init__(self, patterns: Iterable[str]) -> None:
        self._pairs = [split(pattern) for pattern in patterns]
        self._by_app: dict[str, re.Pattern[str] | None] = {}

    def __bool__(self) -> bool:
        return bool(self._pairs)

    def _names(self, app: str) -> list[str]:
        return [name for glob, name in self._pairs if fnmatchcase(app, glob)]

    def touch(self, app: str) -> bool:
        return self._pattern(app) is not None

    def cover(self, app: str) -> bool:
        return any(name and not name.strip("*") for name in self._names(app))

    def match(self, app: str, name: str) -> bool:
        pattern = self._pattern(app)
        return pattern is not None and pattern.match(name) is not None

    def _pattern(self, app: str) -> re.Pattern[str] | None:
        if app not in self._by_app:
            names = self._names(app)
            self._by_app[app] = re.compile("|".join(map(translate, names))) if names else None
        return self._by_app[app]

"""Paths, and keeping a caller's text within its place in one."""

import re
from functools import cached_property
from urllib.parse import quote, unquote

from gateway.openapi.reading import Unfit
from gateway.openapi.servers import PATH_SAFE, VARIABLE

_MAX_DECODINGS = 4
_CLIMBS = re.compile(r"(?:^|[/\\])\.\.?[ ]*(?:[/\\;]|$)|[\x00-\x1f\x7f]")  # Tomcat reads `..;x` as `..`


def decoded(path: str) -> str | None:
    """As the last of a chain of proxies might read it. None if some server could take it to lead upward."""
    for _ in range(_MAX_DECODINGS):
        if _CLIMBS.search(path):
            return None
        if "%" not in path or (plainer := unquote(path)) == path:
            return path
        path = plainer
    return None


def is_under(prefix: str, path: str) -> bool:
    return path == prefix or path.startswith(prefix + "/")


def is_one_segment(encoded: str) -> bool:
    """Encoding a slash is not enough: ASGI and WSGI servers decode the path before they route it."""
    plain = decoded(encoded)
    return plain is not None and plain != "" and "/" not in plain and "\\" not in plain


class Template:
    def __init__(self, base: str, path: str) -> None:
        """Raises `Unfit`."""
        path = path.partition("#")[0]  # a common way to give one path several operations
        if not path.startswith("/") or "?" in path or decoded(base + path) is None:
            raise Unfit("its path is not a plain path")
        parts = VARIABLE.split(path)
        self.variables = parts[1::2]
        self._literals = [quote(part, safe=PATH_SAFE) for part in parts[::2]]
        self._literals[0] = base + self._literals[0]

    def filled(self, values: dict[str, str]) -> str:
        tails = zip(self.variables, self._literals[1:], strict=True)
        return self._literals[0] + "".join([values[name] + literal for name, literal in tails])

    @cached_property
    def _plain(self) -> list[str]:
        return [unquote(literal) for literal in self._literals]

    def matches(self, path: str) -> bool:
        """Whether a decoded path is one of this template's. Unlike a regular expression, it never backtracks."""
        first, *others = self._plain
        if not others or not path.startswith(first):
            return path == first
        if path.count("/") != sum(literal.count("/") for literal in self._plain):
            return False
        at = len(first)
        for literal in others[:-1]:
            if (at := path.find(literal, at + 1)) < 0:
                return False
            at += len(literal)
        return path.endswith(others[-1], at + 1)

    def gives_way_to(self, other: "Template") -> bool:
        """As `/users/{id}` does to `/users/me`."""
        return self.matches("\0".join(other._plain)) and not other.matches("\0".join(self._plain))

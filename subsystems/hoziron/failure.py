"""The one error that callers, models and steps are told about."""

from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec

from mcp.server.mcpserver.exceptions import ToolError


class Failure(ToolError):
    """`may_have_run`: doing it again could repeat an effect."""

    def __init__(self, message: str, *, may_have_run: bool = False):
        super().__init__(message)
        self.may_have_run = may_have_run


class NotYet(Failure):
    """Nothing was done, and the same request may work later: an app is starting, or the caller is rate limited."""


class ToolErred(Failure):
    """The call reached its app, and came back as an error."""


class CallerGone(Failure):
    """The caller's credential was revoked or has expired."""


def choices(names: Iterable[str]) -> str:
    return ", ".join(names) or "(none is declared)"


@cache
def missing_extra(*modules: str) -> str | None:
    """What to install, if one of the modules is absent. Nothing is imported."""
    if all(map(find_spec, modules)):
        return None
    return "this needs the hoziron extra: pip install 'fleetdoor[hoziron]'"

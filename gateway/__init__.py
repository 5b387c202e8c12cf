"""fleetdoor: one MCP endpoint in front of a fleet of apps."""

from collections.abc import Iterator
from contextlib import contextmanager

__version__ = "0.1.0"


class CommandError(Exception):
    """A command cannot go on, for a reason that the user can act on. It is printed, and the exit status is 2."""


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Around the import of what only an optional part needs."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise CommandError(f"{error.name} is not installed; install fleetdoor with its {name} extra") from None

"""fleetdoor: one MCP endpoint in front of a fleet of apps."""

__version__ = "0.1.0"


class CommandError(Exception):
    """A command cannot go on, for a reason that the user can act on. It is printed, and the exit status is 2."""

"""fleetdoor: one MCP endpoint in front of a fleet of apps."""

__version__ = "0.1.0"

"""Processes: starting them, keeping them running, and leaving none behind. It knows nothing of MCP."""

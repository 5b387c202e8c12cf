"""A REST service as an app.

A `Source` reads the service's OpenAPI document, a `Site` is one origin that requests go to, and `RestPeer` answers
for the service as an MCP app would.
"""

from gateway.links.rest.peer import RestPeer

__all__ = ["RestPeer"]

"""Headers that a service believes because they come from the door, so that no caller may set them."""

from gateway.protocol.headers import CREDENTIAL_HEADERS, HOP_HEADERS, IDENTITY_HEADERS

_ROUTING = {"host", "origin", "forwarded", "via", "x-real-ip", "x-original-url", "x-rewrite-url", "http2-settings"}
_ROUTING |= {"x-http-method", "x-http-method-override", "x-method-override", "proxy", "script-name"}
_RESERVED = CREDENTIAL_HEADERS | HOP_HEADERS | IDENTITY_HEADERS | _ROUTING


def spelling(header: str) -> str:
    """WSGI and CGI read `X_User_Id` as `X-User-Id`, and PHP reads `X.User.Id` so too."""
    return header.lower().replace("_", "-").replace(".", "-")


def is_reserved(header: str) -> bool:
    name = spelling(header)
    return name in _RESERVED or name.startswith(("x-forwarded-", "proxy-", "mcp-", "fleetdoor-"))

"""Which headers a caller may set. A service believes the others because they come from the door."""

from gateway.protocol.headers import CREDENTIAL_HEADERS, HOP_HEADERS, IDENTITY_HEADERS

# What passes on a prefix route, beside `forward_headers`: they describe the body, or the response that is wanted.
ABOUT_CONTENT = frozenset(
    {"accept", "accept-encoding", "accept-language", "cache-control", "prefer", "range", "last-event-id"}
    | {"content-type", "content-encoding", "content-language", "content-disposition", "content-range"}
    | {"if-match", "if-none-match", "if-modified-since", "if-unmodified-since", "if-range"}
    | {"content-digest", "idempotency-key"}
)

_ROUTING = {"host", "origin", "forwarded", "via", "x-real-ip", "x-original-url", "x-rewrite-url", "http2-settings"}
_ROUTING |= {"x-http-method", "x-http-method-override", "x-method-override", "proxy", "script-name"}
_RESERVED = CREDENTIAL_HEADERS | HOP_HEADERS | IDENTITY_HEADERS | _ROUTING


def spelling(header: str) -> str:
    """WSGI and CGI read `X_User_Id` as `X-User-Id`, and PHP reads `X.User.Id` so too."""
    return header.lower().replace("_", "-").replace(".", "-")


def is_reserved(header: str) -> bool:
    name = spelling(header)
    return name in _RESERVED or name.startswith(("x-forwarded-", "proxy-", "mcp-", "fleetdoor-"))

"""Which URLs may be trusted with secrets, and what an app is called at its issuer."""

from urllib.parse import urlsplit

from gateway.config.address import is_loopback
from gateway.config.schema import App


def is_secure(url: str, named_by: str = "") -> bool:
    """Https, or http on loopback. A document that came from another machine may not point at this one."""
    try:
        parts = urlsplit(url)
        if not parts.hostname or parts.port == 0 or parts.username is not None:
            return False
    except ValueError:
        return False
    if not url.isprintable() or " " in url or "#" in url:
        return False
    if is_loopback(parts.hostname):
        return parts.scheme in ("http", "https") and (not named_by or is_loopback(urlsplit(named_by).hostname or ""))
    return parts.scheme == "https"


def origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.lower()}".removesuffix(":443" if parts.scheme == "https" else ":80")


def address_of(app: App) -> str:
    """Where the app's tokens go."""
    return app.url or app.base_url or origin(app.openapi)


def resource_of(app: App) -> str:
    """The RFC 8707 name of an app. The query is left out, since it may hold a secret."""
    address = address_of(app)
    path = urlsplit(address).path
    return origin(address) + ("" if path == "/" else path)

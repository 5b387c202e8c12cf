"""Where a document's operations are served.

Credentials go to one origin: that of `base_url`, else that of the document's URL. Only a file, which the operator
put there, may name an origin of its own.
"""

import re
from typing import NamedTuple
from urllib.parse import quote, urljoin, urlsplit

from gateway.openapi.reading import Document, Unfit, array, table, text
from gateway.wire.transport import DEFAULT_PORTS

PATH_SAFE = "/%:@!$&'()*+,;="
VARIABLE = re.compile(r"\{([^{}]*)\}")


class NoServer(Unfit):
    """The config has to say where the service is."""


class Place(NamedTuple):
    origin: str
    path: str  # ready to send
    query: str

    @property
    def target(self) -> bytes:
        return ((self.path or "/") + (self.query and "?" + self.query)).encode()


def place_of(url: str, relative_to: str = "") -> Place | None:
    """None unless it is an http or https URL with no credentials in it."""
    try:
        parts = urlsplit(urljoin(relative_to, url))
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        return None
    if parts.scheme not in DEFAULT_PORTS or not re.fullmatch(r"[\w.:-]+", host) or parts.username is not None:
        return None
    origin = f"{parts.scheme}://{f'[{host}]' if ':' in host else host}"
    origin += "" if port in (None, DEFAULT_PORTS[parts.scheme]) else f":{port}"
    return Place(origin, quote(parts.path, safe=PATH_SAFE), quote(parts.query, safe=PATH_SAFE + "?"))


def server_urls(servers: object) -> list[str]:
    def filled(server: dict[str, object]) -> str:
        variables = table(server.get("variables"))
        return VARIABLE.sub(lambda name: text(table(variables.get(name[1])).get("default")), text(server.get("url")))

    return [filled(table(server)) for server in array(servers)]


def base_of(document: Document, document_url: str, base_url: str) -> Place:
    """`document_url` is empty for a file. Raises `NoServer`."""
    urls = [base_url] if base_url else server_urls(document.root.get("servers")) or ["/"]
    places = [place for url in urls if (place := place_of(url, document_url))]
    if not places:
        raise NoServer("it names no server that can be reached; set base_url")
    home = None if base_url else place_of(document_url)
    for place in places:
        if home is None or place.origin == home.origin:
            return place._replace(path=place.path.rstrip("/"))
    raise NoServer(f"its server {places[0].origin[:200]} is not where it was read from; set base_url")

"""Where the door listens."""

import ipaddress
from typing import NamedTuple
from urllib.parse import quote

from gateway.config.schema import ConfigError, Server


class Address(NamedTuple):
    host: str = ""
    port: int = 0
    socket: str = ""

    @property
    def is_local(self) -> bool:
        return bool(self.socket) or is_loopback(self.host)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"unix:{self.socket}" if self.socket else f"{host}:{self.port}"


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def parse_address(text: str) -> Address:
    if text.startswith("unix:") and text[5:]:
        return Address(socket=text[5:])
    host, _, port = text.rpartition(":")
    if not (port.isascii() and port.isdigit() and int(port) < 65536) or "/" in host:
        raise ConfigError(f'server.listen: {text!r} is not an address; write "127.0.0.1:8200" or "unix:/path"')
    return Address(host.strip("[]") or "127.0.0.1", int(port))


def endpoint_of(server: Server, address: Address) -> str:
    """The URL for a client."""
    if server.public_url:
        return server.public_url.rstrip("/") + server.base_path
    if address.socket:
        return f"unix://{quote(address.socket)}#{server.base_path}"
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address.host, address.host)
    return f"{'https' if server.tls else 'http'}://{address._replace(host=host)}{server.base_path}"

"""Where the door listens."""

import ipaddress
from typing import NamedTuple

from gateway.config.schema import ConfigError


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

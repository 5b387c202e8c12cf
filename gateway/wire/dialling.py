"""From an address to an open connection: a Unix socket, TCP, or TLS, which goes through the environment's proxy."""

import asyncio
import base64
import os
import socket
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache, lru_cache
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

from aiohappyeyeballs import start_connection

from gateway.wire.transport import DEFAULT_PORTS, NotSent

_NEXT_ADDRESS_AFTER = 0.25  # RFC 8305


class Line(NamedTuple):
    # Beneath any TLS, whose own transport loses what it has not yet decrypted if the peer closes during a pause.
    socket: asyncio.Transport
    write: Callable[[bytes], None]


Dial = Callable[[asyncio.Protocol], Awaitable[Line]]
"""Raises `OSError` or `NotSent`."""


async def to_socket(path: str, protocol: asyncio.Protocol) -> Line:
    while True:
        try:
            transport, _ = await asyncio.get_running_loop().create_unix_connection(lambda: protocol, path)
            return Line(transport, transport.write)
        except BlockingIOError:  # its backlog is full: the app is busy, not down
            await asyncio.sleep(0.005)


async def to_origin(url: SplitResult, protocol: asyncio.Protocol) -> Line:
    if url.scheme == "http":
        transport = await _connect(url, protocol)
        return Line(transport, transport.write)
    reader, proxy = asyncio.StreamReader(), _proxy_for(url)
    greeter = asyncio.StreamReaderProtocol(reader)
    carrier = transport = await _connect(proxy or url, greeter)
    try:
        if proxy is not None:
            if proxy.scheme == "https":
                carrier = await _start_tls(carrier, greeter, proxy)
            await _tunnel(carrier, reader, proxy, url)
        return Line(transport, (await _start_tls(carrier, protocol, url)).write)
    except BaseException:
        transport.abort()
        raise


async def _connect(url: SplitResult, protocol: asyncio.Protocol) -> asyncio.Transport:
    loop = asyncio.get_running_loop()
    addresses = await loop.getaddrinfo(url.hostname, url.port or DEFAULT_PORTS[url.scheme], type=socket.SOCK_STREAM)
    connected = await start_connection(addresses, happy_eyeballs_delay=_NEXT_ADDRESS_AFTER)
    return (await loop.create_connection(lambda: protocol, sock=connected))[0]


@cache
def trust() -> ssl.SSLContext:
    """The authorities in $SSL_CERT_FILE or $SSL_CERT_DIR, or else certifi's."""
    import httpx  # it is slow to import

    context = httpx.create_ssl_context()
    context.set_alpn_protocols(["http/1.1"])
    return context


async def _start_tls(carrier: asyncio.Transport, protocol: asyncio.Protocol, url: SplitResult) -> asyncio.Transport:
    if carrier.is_closing():
        raise ConnectionResetError
    name = (url.hostname or "").removesuffix(".")
    secure = await asyncio.get_running_loop().start_tls(carrier, protocol, trust(), server_hostname=name)
    assert secure is not None
    return secure


@lru_cache(maxsize=1024)
def _proxy_for(url: SplitResult) -> SplitResult | None:
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    named = proxies.get("https") or proxies.get("all")
    if not named or proxy_bypass(url.netloc) or proxy_bypass(url.hostname or ""):
        return None
    with suppress(ValueError):
        proxy = urlsplit(named if "://" in named else f"http://{named}")
        if proxy.scheme in DEFAULT_PORTS and proxy.hostname and proxy.port != 0:
            return proxy
    raise NotSent("cannot connect: the proxy in the door's environment is not an http or https URL")


async def _tunnel(
    carrier: asyncio.Transport, reader: asyncio.StreamReader, proxy: SplitResult, url: SplitResult
) -> None:
    target = url.netloc if url.port else f"{url.netloc.removesuffix(':')}:443"
    request = f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n"
    if proxy.username is not None:
        credentials = os.fsencode(unquote(f"{proxy.username}:{proxy.password or ''}"))
        request += f"Proxy-Authorization: Basic {base64.b64encode(credentials).decode()}\r\n"
    carrier.write(f"{request}\r\n".encode())
    try:
        status = int((await reader.readuntil(b"\r\n\r\n"))[9:12])
    except (EOFError, ValueError, asyncio.LimitOverrunError):
        raise NotSent("cannot connect: the proxy gave no HTTP answer") from None
    if not 200 <= status < 300:
        raise NotSent(f"cannot connect: the proxy answered HTTP {status}")

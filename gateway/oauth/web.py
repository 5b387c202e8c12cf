"""Requests to issuers: bounded in time and size, and never redirected."""

import asyncio
from collections.abc import AsyncIterator
from functools import cached_property
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any, NamedTuple, TypeVar

import httpx
import msgspec

from gateway.config.urls import origin
from gateway.protocol.faults import Outage, Reason
from gateway.wire.dialling import trust

T = TypeVar("T")

TIMEOUT = 10.0
_MAX_BODY = 1 << 20


class Reply(NamedTuple):
    status: int
    headers: httpx.Headers
    body: bytes

    def read(self, kind: type[T]) -> T | None:
        try:
            return msgspec.json.decode(self.body, type=kind, strict=False)  # some issuers quote their numbers
        except (ValueError, RecursionError):
            return None


def _new_client(*, proxied: bool) -> httpx.AsyncClient:
    """It keeps no cookies and no connections: either could give one caller what was meant for another."""
    cookies, limits = CookieJar(DefaultCookiePolicy(allowed_domains=[])), httpx.Limits(max_keepalive_connections=0)
    return httpx.AsyncClient(verify=trust(), timeout=None, cookies=cookies, limits=limits, trust_env=proxied)


class Web:
    @cached_property
    def _client(self) -> httpx.AsyncClient:
        return _new_client(proxied=True)

    @cached_property
    def _plain_client(self) -> httpx.AsyncClient:
        """For http, which is loopback. HTTP_PROXY would carry its secrets off the machine in the clear."""
        return _new_client(proxied=False)

    async def ask(self, verb: str, url: str, headers: dict[str, str] | None = None, **content: Any) -> Reply:
        """A status that says "try later" is an outage, so any reply is the server's considered answer."""
        headers = {"Accept": "application/json", "Accept-Encoding": "identity"} | (headers or {})
        client = self._plain_client if origin(url).startswith("http:") else self._client
        try:
            async with asyncio.timeout(TIMEOUT), client.stream(verb, url, headers=headers, **content) as response:
                if response.status_code >= 500 or response.status_code in (408, 429):
                    raise unreachable(url, f"answered HTTP {response.status_code}")
                body = bytearray()
                async for chunk in response.aiter_raw():
                    body += chunk
                    if len(body) > _MAX_BODY:
                        raise unreachable(url, "sent more than 1 MiB")
                return Reply(response.status_code, response.headers, bytes(body))
        except TimeoutError:
            raise unreachable(url, f"did not answer within {TIMEOUT:g} s") from None
        except httpx.ConnectError as error:
            raise unreachable(url, f"cannot be reached ({error})") from None
        except (httpx.HTTPError, httpx.InvalidURL, OSError, UnicodeError) as error:
            raise unreachable(url, f"could not be asked ({type(error).__name__})") from None

    async def documents(self, urls: list[str], kind: type[T]) -> AsyncIterator[T]:
        """Those that the URLs hold. A URL that fails is an outage only if no other one satisfies the reader."""
        outage = None
        for url in urls:
            try:
                reply = await self.ask("GET", url)
            except Outage as error:
                outage = error
                continue
            if reply.status == 200 and (document := reply.read(kind)) is not None:
                yield document
        if outage is not None:
            raise outage

    async def aclose(self) -> None:
        for client in list(vars(self).values()):  # those that were made
            await client.aclose()


def unreachable(url: str, what: str) -> Outage:
    return Outage(Reason.UNREACHABLE, f"{origin(url)} {what}; check that it is up and that its URL is right")


def unauthorized(why: str) -> Outage:
    return Outage(Reason.UNAUTHORIZED, why)

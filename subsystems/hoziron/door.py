"""The door's socket: the only way to the fleet and to the audit log."""

import json
import logging
import math
import os
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import anyio
import httpx

from subsystems.hoziron.failure import CallerGone, Failure, NotYet, ToolErred

MAY_HAVE_RUN = "fleetdoor/mayHaveRun"
TOKEN_SECONDS = 300
_RENEW_EARLY = 30
_AUDIT_SECONDS = 10
_NEVER_RAN = {-32600, -32601, -32602, -31001}  # malformed, unknown, or refused by the door

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fleet:
    """One caller's view of the fleet, at one moment."""

    tools: list[dict[str, Any]]
    answered: dict[str, int]
    unavailable: list[dict[str, str]]

    def matching(self, patterns: list[str]) -> list[dict[str, Any]]:
        return [tool for tool in self.tools if any(fnmatchcase(tool["name"], pattern) for pattern in patterns)]

    def lacking(self, patterns: Iterable[str]) -> list[str]:
        return [pattern for pattern in patterns if not self.matching([pattern])]


class Door:
    """The door, as this app."""

    def __init__(self) -> None:
        socket, self._key = os.environ.get("FLEETDOOR_DOOR"), os.environ.get("FLEETDOOR_APP_KEY", "")
        if not socket or not self._key:
            raise SystemExit("FLEETDOOR_DOOR is not set. Give this app `delegate = true` in fleetdoor.toml.")
        # The door bounds the calls in flight. A second bound here would deadlock agents that call agents.
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=2)
        transport = httpx.AsyncHTTPTransport(uds=socket, limits=limits)
        self._http = httpx.AsyncClient(transport=transport, base_url="http://localhost", timeout=None, trust_env=False)

    async def send(self, credential: str, path: str, body: object = None, query: Any = None) -> httpx.Response:
        """POSTs `body`, or with none GETs."""
        headers = {"Authorization": f"Bearer {credential}", "Accept": "application/json"}
        try:
            if body is None:
                return await self._http.get(path, params=query, headers=headers)
            headers["Content-Type"] = "application/json"
            return await self._http.post(path, content=json.dumps(body), headers=headers)
        except httpx.ConnectError as error:
            raise NotYet("the door cannot be reached") from error
        except httpx.HTTPError as error:
            raise _Unanswered("the door stopped answering; the call may have run", may_have_run=True) from error

    async def renew(self, grant: str) -> tuple[str, float]:
        """A token for the caller behind the grant, and its life in seconds."""
        try:
            response = await self.send(self._key, "/v1/delegation", {"grant": grant})
        except _Unanswered as error:
            raise NotYet("the door stopped answering") from error
        if response.status_code == httpx.codes.FORBIDDEN:
            raise CallerGone("the caller's credential was revoked or has expired")
        renewed = _accepted(response).json()
        return renewed["token"], renewed["expires_in"]

    async def record(
        self, category: str, action: str, target: str, outcome: str = "ok", duration_ms: float = 0
    ) -> None:
        _accepted(await self.send(self._key, "/v1/audit", _event(category, action, target, outcome, duration_ms)))


class Delegate:
    """The door, as one caller. Its token lives in memory alone, and is renewed from the grant."""

    def __init__(self, door: Door, grant: str, depth: int, token: str = ""):
        self.grant, self.depth = grant, depth
        self._door, self._token = door, token
        self._renew_at = time.monotonic() + TOKEN_SECONDS - _RENEW_EARLY if token else -math.inf

    async def fleet(self) -> Fleet:
        listing = await self._rpc("tools/list", {})
        meta = listing.get("_meta", {})
        return Fleet(listing["tools"], meta.get("fleetdoor/answered", {}), meta.get("hanzo.ai/unavailable", []))

    async def call(self, tool: str, arguments: dict[str, Any]) -> Any:
        """The tool's structured content, or else its text."""
        result = await self._rpc("tools/call", {"name": tool, "arguments": arguments})
        if result.get("resultType", "complete") != "complete":
            raise Failure(f"{tool} has a question for a person, which an agent cannot answer")
        text = "\n".join(map(_text_of, result.get("content") or []))
        if not result.get("isError"):
            return result.get("structuredContent", text)
        may_have_run = (result.get("_meta") or {}).get(MAY_HAVE_RUN)
        kind = NotYet if may_have_run is False else ToolErred
        raise kind(f"{tool} failed: {text}", may_have_run=bool(may_have_run))

    async def events(self, query: dict[str, str | int]) -> Any:
        return _accepted(await self._send("/v1/audit", query=query)).json()

    async def record(
        self, category: str, action: str, target: str, outcome: str = "ok", duration_ms: float = 0
    ) -> None:
        try:
            _accepted(await self._send("/v1/audit", _event(category, action, target, outcome, duration_ms)))
        except _Unanswered as error:
            raise NotYet("the door stopped answering") from error

    async def record_end(self, category: str, action: str, target: str, outcome: str, seconds: float) -> None:
        """What has happened must not fail for want of its record. If the caller is gone, the app signs it."""
        event = (category, action, target, outcome, seconds * 1000)
        with anyio.move_on_after(_AUDIT_SECONDS, shield=True):
            for recorder in (self, self._door):
                try:
                    await recorder.record(*event)
                    return
                except Failure:
                    continue
        log.warning("The audit log did not take %s of %s", action, target)

    @asynccontextmanager
    async def audited(self, category: str, action: str, target: str) -> AsyncIterator[None]:
        started, outcome = time.monotonic(), "error"
        try:
            yield
            outcome = "ok"
        except anyio.get_cancelled_exc_class():
            outcome = "cancelled"
            raise
        finally:
            await self.record_end(category, action, target, outcome, time.monotonic() - started)

    async def _send(self, path: str, body: object = None, query: Any = None) -> httpx.Response:
        if time.monotonic() < self._renew_at:
            response = await self._door.send(self._token, path, body, query)
            if response.status_code != httpx.codes.UNAUTHORIZED:
                return response
        self._token, life = await self._door.renew(self.grant)
        self._renew_at = time.monotonic() + life - _RENEW_EARLY
        return await self._door.send(self._token, path, body, query)

    async def _rpc(self, method: str, params: dict[str, Any]) -> Any:
        response = await self._send("/mcp", {"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        reply = _accepted(response, acts=method == "tools/call").json()
        if "result" in reply:
            return reply["result"]
        error = reply["error"]
        unsent = error["code"] in _NEVER_RAN
        # A name is unknown while the app that would list it is still starting.
        if unsent and isinstance(error.get("data"), dict) and error["data"].get("unavailable"):
            raise NotYet(error["message"])
        raise Failure(error["message"], may_have_run=not unsent)


class _Unanswered(Failure):
    pass


def _event(category: str, action: str, target: str, outcome: str, duration_ms: float) -> dict[str, object]:
    return {"category": category, "action": action, "target": target, "outcome": outcome, "duration_ms": duration_ms}


def _accepted(response: httpx.Response, *, acts: bool = False) -> httpx.Response:
    """`acts`: the request was a tool call."""
    if response.is_success:
        return response
    try:
        message = response.json()["error"]["message"]
    except (ValueError, KeyError, TypeError):
        message = f"the door answered with HTTP {response.status_code}"
    if response.status_code == httpx.codes.TOO_MANY_REQUESTS:
        raise NotYet(message)
    # The door also says 503 when a call has run and its record cannot be written.
    if response.status_code == httpx.codes.SERVICE_UNAVAILABLE and (not acts or "did not run" in message):
        raise NotYet(message)
    raise Failure(message, may_have_run=acts and response.is_server_error)


def _text_of(block: dict[str, Any]) -> str:
    text = block.get("text", block.get("resource", {}).get("text", block.get("uri")))
    return f"[{block.get('type')} content]" if text is None else str(text)

"""What an app needs to live behind the door: its socket, its data directory and its caller.

The identity headers are believed because only the door's user can open the socket. The door also probes
(`server/discover`, `tools/list`, `subscriptions/listen`) on nobody's behalf, so only tools insist on a caller.
"""

import logging
import os
import socket
import threading
from collections.abc import Callable, Mapping, Set
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Annotated, Any, cast
from urllib.parse import unquote

import anyio
import uvicorn
from mcp.server.caching import CacheHint
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.mcpserver import Context, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.transport_security import TransportSecuritySettings
from mcp.shared.subscriptions import SUBSCRIPTION_ID_META_KEY
from mcp.types import CallToolResult, InputRequiredResult, SubscriptionsListenResult, ToolAnnotations
from pydantic import Field

STAFF_ROLES = frozenset({"admin", "operator", "service"})
READ_ONLY = ToolAnnotations(read_only_hint=True, open_world_hint=False)
ShortText = Annotated[str, Field(max_length=200)]

_DRAIN_SECONDS = 5
# The door pools its connections. Closing an idle one races with its next call, which then "may have run".
_KEEP_ALIVE_SECONDS = 24 * 60 * 60


@dataclass(frozen=True)
class Caller:
    """Who is asking, as the door verified it."""

    user: str
    roles: frozenset[str]
    org: str | None


def _caller_in(request: ServerRequestContext[Any, Any]) -> Caller | None:
    headers: Mapping[str, str] = request.request.headers if request.request else {}
    encoded = [headers.get("x-user-id", ""), headers.get("x-org-id", ""), *headers.get("x-user-roles", "").split(",")]
    try:
        # Strict, since replacing bad bytes would give two callers one name.
        user, org, *roles = (unquote(value, errors="strict") for value in encoded)
    except UnicodeDecodeError:
        return None
    return Caller(user, frozenset(roles) - {""}, org or None) if user else None


async def _require_caller(context: Context) -> Caller:
    caller = _caller_in(context.request_context)
    if caller is None:
        raise ToolError("the request names no valid caller in X-User-Id; call this tool through the door")
    return caller


CurrentCaller = Annotated[Caller, Resolve(_require_caller)]
"""A tool parameter that receives the caller. It is no part of the input schema, and refuses a call without one."""


def data_directory() -> Path:
    """The directory that the door keeps for this app."""
    return _path_from_door("FLEETDOOR_DATA", "the directory for this app's data")


def _path_from_door(variable: str, meaning: str) -> Path:
    if not (value := os.environ.get(variable)):
        raise SystemExit(f"{variable} is not set. Start this app from the door with `run`, or set it to {meaning}.")
    return Path(value)


class Subsystem(MCPServer[Any]):
    """An MCP server for the door to run. `restricted` maps a tool's name to the roles that may see and call it."""

    def __init__(
        self,
        name: str,
        *,
        instructions: str | None = None,
        restricted: Mapping[str, Set[str]] | None = None,
        lifespan: Callable[[MCPServer[Any]], AbstractAsyncContextManager[Any]] | None = None,
    ):
        super().__init__(
            name,
            instructions=instructions,
            lifespan=lifespan,
            log_level=None,
            cache_hints={"tools/list": CacheHint(ttl_ms=0, scope="private")},
            middleware=[self._hide_forbidden_tools, self._track_listen_streams],
        )
        self.stopping = threading.Event()  # set by SIGTERM at once, before calls in flight are drained
        self._restricted = restricted or {}
        self._listen_streams: set[anyio.CancelScope] = set()
        # Read now, so that an app started by hand says so before it touches any data.
        self._socket_path = _path_from_door("FLEETDOOR_SOCKET", "the path of a Unix socket to serve on")

    def serve(self, *, streaming: bool = False) -> None:
        """Serve /mcp on the door's socket until SIGTERM. `streaming` allows progress and cancellation."""
        logging.basicConfig(level=logging.WARNING, format="%(levelname)s %(message)s")
        app = self.streamable_http_app(
            json_response=not streaming,
            stateless_http=True,
            # No browser reaches a Unix socket, so there is no DNS rebinding to stop.
            transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
        )
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        _StreamEndingServer(config, self._listen_streams, self.stopping).run([_bind_privately(self._socket_path)])

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None = None
    ) -> CallToolResult | InputRequiredResult:
        if not self._permits(_caller_in(context.request_context) if context else None, name):
            raise ToolError(f"{name} needs one of these roles: {', '.join(sorted(self._restricted[name]))}")
        await self._refuse_unknown_arguments(name, arguments)
        return await super().call_tool(name, arguments, context)

    def _permits(self, caller: Caller | None, tool: str) -> bool:
        return tool not in self._restricted or bool(caller and caller.roles & self._restricted[tool])

    async def _refuse_unknown_arguments(self, name: str, arguments: Mapping[str, Any]) -> None:
        """The SDK drops them in silence, which would lose the value of a misspelt optional argument."""
        for tool in await self.list_tools():
            known = tool.input_schema.get("properties", {})
            if tool.name == name and (unknown := sorted(arguments.keys() - known)):
                raise ToolError(f"{name} has no argument {unknown[0]!r}; it takes: {', '.join(known) or 'none'}")

    async def _hide_forbidden_tools(self, ctx: ServerRequestContext[Any, Any], call_next: CallNext) -> HandlerResult:
        result = await call_next(ctx)
        if ctx.method != "tools/list":
            return result
        caller, listing = _caller_in(ctx), cast("dict[str, Any]", result)  # already in wire form
        return {**listing, "tools": [tool for tool in listing["tools"] if self._permits(caller, tool["name"])]}

    async def _track_listen_streams(self, ctx: ServerRequestContext[Any, Any], call_next: CallNext) -> HandlerResult:
        if ctx.method != "subscriptions/listen":
            return await call_next(ctx)
        with anyio.CancelScope() as stream:
            self._listen_streams.add(stream)
            try:
                return await call_next(ctx)
            finally:
                self._listen_streams.remove(stream)
        return SubscriptionsListenResult(_meta={SUBSCRIPTION_ID_META_KEY: ctx.request_id})


class _StreamEndingServer(uvicorn.Server):
    """uvicorn drains open replies at shutdown, and a listen stream never ends by itself."""

    def __init__(self, config: uvicorn.Config, streams: Set[anyio.CancelScope], stopping: threading.Event):
        super().__init__(config)
        self._streams, self._stopping = streams, stopping

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._stopping.set()
        super().handle_exit(sig, frame)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for stream in self._streams:
            stream.cancel()
        await super().shutdown(sockets)


def _bind_privately(path: Path) -> socket.socket:
    """uvicorn would make the socket 0666, and whoever can open it can claim to be anyone."""
    listener = socket.socket(socket.AF_UNIX)
    try:
        if path.is_socket():
            path.unlink()
        listener.bind(str(path))
        path.chmod(0o600)
    except OSError as error:
        raise SystemExit(f"Cannot serve on FLEETDOOR_SOCKET={path}: {error}") from error
    return listener

"""Plain HTTP requests under an app's `http_prefix`.

Each runs as a call through the guards, up to the response's head. Its record is then committed, and the body follows.
"""

import asyncio
from collections.abc import AsyncIterator
from time import monotonic
from urllib.parse import quote

from gateway.app import Gateway
from gateway.console.asking import call_by
from gateway.doors.front import VISITOR
from gateway.doors.requests import Visitor
from gateway.doors.responses import Receive, Scope, Send, send_json
from gateway.links.link import Link
from gateway.links.passthrough import Passage, admits, is_mcp_endpoint
from gateway.links.web_side import in_use
from gateway.openapi.paths import decoded, is_under
from gateway.openapi.servers import PATH_SAFE
from gateway.protocol.calls import TRUE, Call, Outcome, Route
from gateway.protocol.faults import Code, Fault, Outage, Reason, Refusal
from gateway.protocol.jsonrpc import error_response
from gateway.runtime import sweep
from gateway.runtime.log import log
from gateway.runtime.sweep import Deadline
from gateway.wire.transport import Upload
from gateway.wire.zap import MAX_FRAME

_VERBS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY")  # TRACE would echo the app's credentials
_STATUS = dict.fromkeys((Reason.STARTING, Reason.EXITED, Reason.OVERLOADED, Reason.MISCONFIGURED), 503)
_STATUS[Reason.TIMEOUT] = 504
_MAX_ZAP_BODY = MAX_FRAME - (1 << 20)  # the head shares its frame
_URL_SAFE = PATH_SAFE + "?[]"


async def serve(gateway: Gateway, scope: Scope, receive: Receive, send: Send) -> bool:
    """False when the path is under no app's prefix."""
    path = scope["path"]
    for link in gateway.links.values():
        if (prefix := link.hop.app.http_prefix) and is_under(prefix := prefix.removesuffix("/"), path):
            await _Request(gateway, link, prefix, scope, receive).answer(send)
            return True
    return False


class _Request:
    def __init__(self, gateway: Gateway, link: Link, prefix: str, scope: Scope, receive: Receive) -> None:
        self._gateway = gateway
        self._link = link
        self._prefix = prefix
        self._receive = receive
        self._visitor: Visitor = scope[VISITOR]
        self._verb: str = scope["method"]
        self._path = quote(scope["raw_path"], safe=_URL_SAFE)
        query = quote(scope["query_string"], safe=_URL_SAFE)
        self._passage = Passage(link, self._verb.encode(), (self._path + (query and "?" + query)).encode())
        self._watcher: asyncio.Task[None] | None = None
        self._client_left = self._ended = False
        self.due = monotonic() + 1

    async def answer(self, send: Send) -> None:
        link, call = self._link, call_by(self._visitor, f"http/{self._verb}", self._path)
        call.route = Route(link.name, self._prefix, self._prefix)
        sweep.arm(self)
        try:
            await self._gateway.guarded(self._admit)(call)
            with in_use(link):
                await self._relay(send)
        except Outage as outage:
            fault = Fault(Code.UNAVAILABLE, *outage.told(link.name, "request"))
            await send_json(send, _STATUS.get(outage.reason, 502), error_response(None, fault))
        finally:
            sweep.clear(self)
            self._ended = True
            self._passage.download.close()
            if self._watcher is not None:
                self._watcher.cancel()

    def ring(self) -> None:
        self.due = monotonic() + 1
        if self._visitor.is_revoked():
            self._passage.download.close()

    async def _admit(self, call: Call) -> Outcome:
        link = self._link
        if not admits(link, call):
            raise Refusal(Code.FORBIDDEN, "this path is for trusted roles, and those in the app's http_roles")
        if self._verb not in _VERBS:
            allowed = ((b"allow", ", ".join(_VERBS).encode()),)
            raise Fault(Code.WRONG_VERB, f"{self._verb} is not passed on", headers=allowed)
        if not is_under(self._prefix, self._path) or (plain := decoded(self._path)) is None:
            raise Refusal(Code.INVALID_REQUEST, "the path has a dot segment, a control character or an escaped prefix")
        if is_mcp_endpoint(link, plain):
            raise Refusal(Code.FORBIDDEN, "this is the app's own MCP endpoint; call its tools through the door's")
        return await self._gateway.limiter.guard_app(self._open, lambda: link.in_flight)(call)

    async def _open(self, call: Call) -> Outcome:
        with in_use(self._link):
            await self._passage.open(call, await self._body(call.headers))
        return Outcome({"isError": TRUE} if self._passage.download.status >= 400 else {})

    async def _body(self, headers: dict[bytes, bytes]) -> bytes | Upload:
        size = None if b"transfer-encoding" in headers else int(headers.get(b"content-length", 0))
        is_zap = self._link.hop.app.wire == "zap"
        if is_zap and (size or 0) > _MAX_ZAP_BODY:
            raise Fault(Code.TOO_LARGE, f"a request to this app may have {_MAX_ZAP_BODY} bytes")
        if size == 0:
            self._watch()
            return b""
        # A small body is read first, so that it can use a kept-open connection. ZAP must know any body's size.
        limit = min(self._gateway.config.server.max_body_size, _MAX_ZAP_BODY)
        if (is_zap and size is None) or (size is not None and size <= min(limit, 65536)):
            return await self._whole(limit)
        return Upload(self._chunks(), size)

    async def _whole(self, limit: int) -> bytes:
        body = bytearray()
        try:
            with Deadline(self._link.hop.app.call_timeout):
                async for chunk in self._chunks():
                    body += chunk
                    if len(body) > limit:
                        raise Fault(Code.TOO_LARGE, f"this app needs a Content-Length for a body over {limit} bytes")
        except OSError:
            raise Fault(Code.INVALID_REQUEST, "the request's body did not arrive") from None
        return bytes(body)

    async def _chunks(self) -> AsyncIterator[bytes]:
        while (event := await self._receive())["type"] == "http.request":
            yield event.get("body", b"")
            if not event.get("more_body"):
                self._watch()
                return
        self._client_left = True
        raise ConnectionAbortedError

    def _watch(self) -> None:
        """Once the body is read, all that the client can still do is leave. The app then learns of it."""

        async def watch() -> None:
            while (await self._receive())["type"] != "http.disconnect":
                pass
            self._client_left = True
            self._passage.download.close()

        if not self._ended:
            self._watcher = asyncio.create_task(watch())

    async def _relay(self, send: Send) -> None:
        download, patience = self._passage.download, self._link.hop.app.call_timeout
        await send({"type": "http.response.start", "status": download.status, "headers": self._passage.headers})
        more = True
        try:
            while more:
                with Deadline(patience):
                    chunk = await download.read()
                    more, chunk = not download.ended, b"" if download.status in (204, 304) else chunk
                    await send({"type": "http.response.body", "body": chunk, "more_body": more})
        except Exception as error:
            # The response stays unfinished, so the server closes the connection and the client sees that it was cut.
            if not self._client_left:
                log.warning("response cut short", app=self._link.name, error=type(error).__name__)

"""Every HTTP route but the MCP endpoint. FastAPI serves them, and is imported when the first is asked for."""

import asyncio
import importlib

from gateway.app import Gateway
from gateway.doors.responses import Asgi, Receive, Scope, Send

_SCRIPTS = ("main.js", "dom.js", "door.js", "apps.js", "tools.js", "trial.js", "form.js", "audit.js")
ASSETS = tuple(f"/console/{name}" for name in ("console.css", "icon.svg", *_SCRIPTS))

OPEN_PAGES = frozenset({"/console", "/console/", *ASSETS})
"""What is served without a credential, beside the health checks and the well-known document."""


class OtherRoutes:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._app: Asgi | None = None

    async def serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._app is None:
            routes = await asyncio.to_thread(importlib.import_module, "gateway.console.routes")
            self._app = self._app or routes.build(self._gateway)
        await self._app(scope, receive, send)

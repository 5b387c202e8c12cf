"""An ordinary FastAPI app, which knows nothing of the door."""

import socket
import threading
from contextlib import contextmanager
from typing import Annotated

import uvicorn
from fastapi import APIRouter, FastAPI, Form, Header, HTTPException, Query, Request, UploadFile
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from tests.door import eventually


class Item(BaseModel):
    name: str
    serial: int = 0
    parts: list["Item"] = []


def shop(prefix):
    app, routes = FastAPI(description="A blurb that the whole deployment shares."), APIRouter(prefix=prefix)

    @routes.get("/items/all", operation_id="all_items")
    def all_items():
        return ["everything"]

    @routes.get("/items/{name}", operation_id="read_item")
    def read_item(name: str, tag: Annotated[list[str] | None, Query()] = None, x_note: Annotated[str, Header()] = ""):
        if name == "missing":
            raise HTTPException(404, "no such item")
        return {"name": name, "tag": tag, "note": x_note}

    @routes.post("/items", operation_id="add_item")
    def add_item(item: Item) -> Item:
        return item

    @routes.post("/login", operation_id="login")
    def login(user: Annotated[str, Form()], scopes: Annotated[list[str], Form()]):
        return {"user": user, "scopes": scopes}

    @routes.post("/files", operation_id="upload")
    async def upload(file: UploadFile, label: Annotated[str, Form()]):
        return {"label": label, "text": (await file.read()).decode()}

    @routes.put("/count", include_in_schema=False)
    async def count(request: Request):
        return sum([len(chunk) async for chunk in request.stream()])

    @routes.get("/zeros", include_in_schema=False)
    def zeros(megabytes: int):
        return StreamingResponse(bytes(1 << 20) for _ in range(megabytes))

    app.include_router(routes)
    app.get("/internal", operation_id="internal")(lambda: "outside the prefix")
    return app


@contextmanager
def served(app, path=None):
    """Yields the app's origin, or serves it on the Unix socket at `path`."""
    address = {"address": str(path), "family": socket.AF_UNIX} if path else {"address": ("127.0.0.1", 0)}
    with socket.create_server(**address) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        eventually(lambda: server.started)
        try:
            yield path or f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()

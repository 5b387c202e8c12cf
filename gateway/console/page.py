"""The console's files. They hold nothing of the fleet, so they need no credential."""

from functools import cache
from pathlib import Path

from fastapi import APIRouter, Request, Response

from gateway.console import ASSETS
from gateway.console.asking import TheGateway

_FOLDER = Path(__file__).with_name("static")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-cache",
}
_VERBS = ["GET", "HEAD"]

router = APIRouter()


@cache
def _read(name: str) -> bytes:
    return (_FOLDER / name).read_bytes()


@router.api_route("/console", methods=_VERBS)
async def page(gateway: TheGateway) -> Response:
    # Finding this out by asking without a key would put a refusal in the audit log at each visit.
    html = _read("index.html").replace(b"{auth}", gateway.config.auth.mode.encode())
    return Response(html, headers=_HEADERS, media_type=_TYPES[".html"])


@router.api_route("/console/", methods=_VERBS)
async def without_slash() -> Response:
    return Response(status_code=308, headers={"location": "../console"})


async def asset(request: Request) -> Response:
    path = Path(request.scope["path"])
    return Response(_read(path.name), headers=_HEADERS, media_type=_TYPES[path.suffix])


for asset_path in ASSETS:
    router.add_api_route(asset_path, asset, methods=_VERBS)

"""The commands' way to a running door."""

import os
from contextlib import ExitStack, chdir
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import httpx
import msgspec

from gateway import CommandError
from gateway.cli.listening import ADMIN_SOCKET
from gateway.config.load import locate
from gateway.config.rules import check_url
from gateway.protocol import jsonrpc
from gateway.views.catalog import Listed, read


class CannotAsk(CommandError):
    """The door gave no result."""

    def __init__(self, message: str, *, status: int = 0, code: int = 0) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


class DoorClient:
    def __init__(self, url: str | None, config: Path | None) -> None:
        self._directory: Path | None = None
        self._socket: str | None = None
        self._headers = {"Content-Type": "application/json", "Accept": "application/json"}
        if url is None:
            self._directory, self._socket = locate(config).state_dir, ADMIN_SOCKET
            self._url, self.place = "http://localhost/mcp", f"the local door ({self._directory / ADMIN_SOCKET})"
            return
        if url.startswith("unix:"):
            self._socket, _, path = url[5:].removeprefix("//").partition("#")
            self._socket = unquote(self._socket)
            self._url, self.place = f"http://localhost{path or '/mcp'}", url
        else:
            check_url(url, "URL")
            try:
                parsed = httpx.URL(url)
            except httpx.InvalidURL:
                raise CannotAsk("URL: not a valid address") from None
            self._url = str(parsed.copy_with(path="/mcp")) if parsed.path == "/" else url
            self.place = self._url.partition("?")[0]
        if key := os.environ.get("FLEETDOOR_KEY", "").strip():
            if not (key.isascii() and key.isprintable()):
                raise CannotAsk("FLEETDOOR_KEY holds characters that no key has")
            self._headers["Authorization"] = f"Bearer {key}"

    def send(
        self, verb: str, path: str | None, body: bytes = b"", extra: dict[str, str] | None = None
    ) -> httpx.Response:
        url = httpx.URL(self._url) if path is None else httpx.URL(self._url).copy_with(raw_path=path.encode())
        # Loading the trusted certificates takes longer than the rest of a command.
        transport = httpx.HTTPTransport(uds=self._socket, verify=False) if url.scheme == "http" else None
        try:
            with ExitStack() as stack:
                if self._directory is not None:  # the whole path may be too long for a socket
                    stack.enter_context(chdir(self._directory))
                client = stack.enter_context(httpx.Client(transport=transport, timeout=httpx.Timeout(3600, connect=10)))
                return client.request(verb, url, content=body, headers=self._headers | (extra or {}))
        except (httpx.HTTPError, OSError) as error:
            hint = "; is `fleetdoor serve` running?" if self._directory else ""
            raise CannotAsk(f"cannot reach {self.place}: {error}{hint}") from None

    def ask(self, method: str, params: dict[str, Any], meta: dict[str, object] | None = None) -> bytes:
        """The result's JSON. The request is a bare one, so it needs no `Mcp-Param-*` headers."""
        try:
            body = jsonrpc.request(1, method, params | {"_meta": meta} if meta else params)
        except UnicodeEncodeError:
            raise CannotAsk("the command's arguments are not UTF-8") from None
        response = self.send("POST", None, body, {"Mcp-Method": method})
        status = response.status_code
        try:
            reply = jsonrpc.decode(response.content)
        except jsonrpc.UNREADABLE:
            raise CannotAsk(f"{self.place} answered HTTP {status}, and not as a door does", status=status) from None
        if reply.error is not None or reply.result is None:
            code, message = (reply.error.code, reply.error.message) if reply.error else (0, "no result")
            raise CannotAsk(message if status == 200 else f"{self.place}: {message}", status=status, code=code)
        return jsonrpc.encode(reply.result)


def read_list(client: DoorClient, result: bytes) -> Listed:
    try:
        return read(jsonrpc.decode_fields(result))
    except (KeyError, msgspec.DecodeError):
        raise CannotAsk(f"{client.place} is not a door: its list does not say which apps answered") from None

"""The puppet: its sockets, its record, and how it behaves when it is told nothing else."""

import json
import secrets
import socket
import ssl
import sys
import tempfile
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

from tests.door import MODERN
from tests.puppet.connections import Http, Zap
from tests.puppet.process import Process
from tests.puppet.request import Request

CHILD = [sys.executable, "-I", "-S", str(Path(__file__).with_name("child.py"))]


def tool(name, **fields):
    return {"name": name, "inputSchema": {"type": "object"}} | fields


def text(words, **fields):
    return {"content": [{"type": "text", "text": words}]} | fields


@cache
def _authority():
    import trustme

    return trustme.CA()


@cache
def server_context():
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    _authority().issue_cert("127.0.0.1").configure_cert(context)
    return context


def _spawn(work, *arguments):
    def quietly():
        with suppress(OSError):  # the door may leave at any moment
            work(*arguments)

    threading.Thread(target=quietly, daemon=True).start()


class Puppet:
    """`transport` is unix, tcp, tls, zap or stdio; `era` modern or legacy; `replies` json or sse.

    `tools` are names or whole tools. A call is answered with its own `name` and `arguments`, as `structuredContent`.
    `on` maps a method (or GET, DELETE, "reply" for a response, "*" for the rest) to a move.
    `on_start` is given each new `Process`, before that serves.
    """

    def __init__(self, *tools, transport="unix", era="modern", replies="json", launched=False, listening=True):
        self.transport, self.era, self.replies = transport, era, replies
        self.launched = launched or transport == "stdio"
        self.revision = "2025-06-18"
        self.on_start = lambda process: None
        self.processes = []
        self.sessions = set()
        self.reset(*tools)
        self._folder = tempfile.TemporaryDirectory(prefix="puppet-")
        self._sockets, self._connections = [], []
        self.address = ("127.0.0.1", 0) if transport in ("tcp", "tls") else f"{self._folder.name}/app.sock"
        self.start()
        if not listening:
            self.stop()

    def reset(self, *tools):
        """Forgets its moves and its record, and lists these tools from now on."""
        self.tools = [tool(each) if isinstance(each, str) else each for each in tools]
        self.capabilities = {"tools": {}}
        self.on = {}
        self.requests = []

    @property
    def config(self):
        """Its table under `apps`."""
        wire = {"wire": "zap"} if self.transport == "zap" else {}
        if self.transport == "stdio":
            return {"command": CHILD[0], "args": [*CHILD[1:], self.address + ".control"]}
        if self.launched:
            return {"run": [*CHILD, self.address + ".control"]} | wire
        if isinstance(self.address, str):
            return {"socket": self.address} | wire
        return {"url": f"{'https' if self.transport == 'tls' else 'http'}://127.0.0.1:{self.address[1]}/mcp"}

    @property
    def trust(self):
        """The environment in which a door trusts every puppet's certificate."""
        path = f"{self._folder.name}/authority.pem"
        _authority().cert_pem.write_to_path(path)
        return {"SSL_CERT_FILE": path}

    def received(self, method):
        return [request for request in self.requests if request.method == method]

    @property
    def methods(self):
        return [request.method for request in self.requests]

    def start(self):
        """Listens, at the same address as before."""
        self.address = self._listen(self.address, self._serve)
        if self.launched:
            self._listen(self.address + ".control", self._adopt)

    def stop(self):
        """Closes every socket, as an app that died would."""
        while self._sockets:
            listener = self._sockets.pop()
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)  # it wakes the thread in accept()
            listener.close()
        while self._connections:
            self._connections.pop().close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        self._folder.cleanup()

    def behave(self, request):
        if request.verb != "POST":
            return request.reply(405 if request.verb == "GET" else 200)
        if self.era == "legacy" and self.transport not in ("stdio", "zap") and request.method != "initialize":
            if "mcp-session-id" not in request.headers:
                return request.error(-32600, "Bad Request: Missing session ID", status=400, id="server-error")
            if request.headers["mcp-session-id"] not in self.sessions:
                return request.error(-32600, "Session not found", status=404, id="server-error")
            if request.headers.get("mcp-protocol-version") != self.revision:
                return request.error(-32600, "Unsupported protocol version", status=400, id="server-error")
        if request.id is None or request.method == "reply":
            return request.reply(202)
        complete = {"resultType": "complete"} if self.era == "modern" else {}
        match request.method, self.era:
            case "server/discover", "modern":
                return {"supportedVersions": [MODERN], "capabilities": self.capabilities} | complete
            case "initialize", "modern":
                return request.error(-32022, "Unsupported protocol version", status=400, data={"supported": [MODERN]})
            case "initialize", "legacy":
                self.sessions.add(session := secrets.token_hex(8))
                greeting = {"protocolVersion": self.revision, "capabilities": self.capabilities}
                greeting["serverInfo"] = {"name": "puppet", "version": "1"}
                return request.result(greeting, {"Mcp-Session-Id": session})
            case "tools/list", _ if "tools" in self.capabilities:
                return {"tools": self.tools} | complete
            case "tools/call", _:
                echo = {"name": request.params["name"], "arguments": request.params.get("arguments")}
                return text(json.dumps(echo), structuredContent=echo) | complete
        return request.error(-32601, "Method not found", status=404 if self.era == "modern" else 200)

    def _listen(self, address, serve):
        if isinstance(address, str):
            Path(address).unlink(missing_ok=True)
        family = socket.AF_UNIX if isinstance(address, str) else socket.AF_INET
        listener = socket.create_server(address, family=family, backlog=512)
        self._sockets.append(listener)

        def accept():
            while True:
                _spawn(serve, listener.accept()[0])

        _spawn(accept)
        return listener.getsockname()

    def _serve(self, sock):
        if sock.family == socket.AF_INET:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self.transport == "tls":
            sock = server_context().wrap_socket(sock, server_side=True)
        connection = (Zap if self.transport == "zap" else Http)(sock)
        self._connections.append(connection)
        with sock, connection.reader:
            try:
                while parts := connection.read():
                    request = Request(connection, *parts, sse=self.replies == "sse")
                    self.requests.append(request)
                    self._answer(request)
            finally:
                connection.close()

    def _adopt(self, sock):
        with suppress(json.JSONDecodeError), sock:  # the door may end a process in the middle of a line
            process = Process(sock)
            self._connections.append(process)
            self.processes.append(process)
            _spawn(self._bring_up, process)
            try:
                for line in process.reader:
                    request = Request(process, b"POST", b"", [], line)
                    self.requests.append(request)
                    _spawn(self._answer, request)
            finally:
                process.close()

    def _bring_up(self, process):
        self.on_start(process)
        if self.transport == "stdio":
            process.do("start_new_thread(relay_stdin, ())")
        else:
            process.do(f"start_new_thread(relay_socket, (os.environ['FLEETDOOR_SOCKET'], {self.address!r}))")

    def _answer(self, request):
        move = self.on.get(request.method) or self.on.get("*") or self.behave
        if (result := move(request)) is not None:
            request.result(result)

"""A real door in a process of its own, and a plain client for it."""

import itertools
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx

ROOT = Path(__file__).parent.parent
FLEETDOOR = [sys.executable, "-m", "gateway"]
MODERN = "2026-07-28"
UNAVAILABLE, ANSWERED, WITHHELD = "hanzo.ai/unavailable", "fleetdoor/answered", "fleetdoor/withheld"
BOTH_TYPES = "application/json, text/event-stream"


def eventually(check, timeout=20):
    """Polls until `check` returns something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (value := check()):
        assert time.monotonic() < deadline, f"still false after {timeout} s"
        time.sleep(0.02)
    return value


def toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{toml(key)} = {toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(str(value) if isinstance(value, Path) else value, ensure_ascii=False)


def environment(directory, **extra):
    """It runs this checkout's code, and keeps the default state directory out of the user's home."""
    paths = os.pathsep.join(filter(None, (os.environ.get("PYTHONPATH"), str(ROOT))))
    return os.environ | {"PYTHONPATH": paths, "XDG_STATE_HOME": str(directory / "xdg")} | extra


def write_config(directory, apps, server=None, **sections):
    """Auth is off unless `auth` is given."""
    document = {"server": {"listen": "127.0.0.1:0", "state_dir": "state"} | (server or {}), "auth": {"mode": "none"}}
    document |= sections | {"apps": apps}
    path = directory / "fleetdoor.toml"
    path.write_text("".join(f"{name} = {toml(table)}\n" for name, table in document.items()))
    return path


def fleetdoor(directory, *arguments, env=None, stdin=None):
    """Runs a command to its end."""
    env = environment(directory, **(env or {}))
    argv = [*FLEETDOOR, *map(str, arguments)]
    return subprocess.run(argv, cwd=directory, env=env, input=stdin, capture_output=True, text=True, timeout=100)


class Client:
    """Sends modern requests, or with `modern=False` bare ones."""

    def __init__(self, url, *, key=None, modern=True, capabilities=None, headers=None):
        self.url = url
        self.modern = modern
        self.capabilities = capabilities or {}
        self._ids = itertools.count(1)
        headers = ({"Authorization": f"Bearer {key}"} if key else {}) | (headers or {})
        self.http = httpx.Client(headers=headers, timeout=100, verify=False, trust_env=False)

    def request(self, method, params=None, *, meta=None, headers=None):
        """The arguments for `self.http.post` or `self.http.stream`."""
        params, meta, mirrors = dict(params or {}), dict(meta or {}), {}
        if self.modern:
            meta["io.modelcontextprotocol/protocolVersion"] = MODERN
            meta["io.modelcontextprotocol/clientCapabilities"] = self.capabilities
            mirrors = {"Accept": BOTH_TYPES, "MCP-Protocol-Version": MODERN, "Mcp-Method": method}
            if name := params.get("name") or params.get("uri") or params.get("taskId"):
                mirrors["Mcp-Name"] = name
        body = {"jsonrpc": "2.0", "id": next(self._ids), "method": method}
        body["params"] = params | ({"_meta": meta} if meta else {})
        return {"url": self.url, "json": body, "headers": mirrors | (headers or {})}

    def post(self, method, params=None, **options):
        return self.http.post(**self.request(method, params, **options))

    def result(self, method, params=None, **options):
        reply = messages(self.post(method, params, **options))[-1]
        assert "result" in reply, reply
        return reply["result"]

    def error(self, method, params=None, **options):
        reply = messages(self.post(method, params, **options))[-1]
        assert "error" in reply, reply
        return reply["error"]

    def list(self, **options):
        return self.result("tools/list", **options)

    def names(self):
        return [tool["name"] for tool in self.list()["tools"]]

    def call(self, name, arguments=None, **options):
        return self.result("tools/call", {"name": name, "arguments": arguments or {}}, **options)


def events(lines):
    """The messages of an event stream, as they come."""
    return (json.loads(line[5:]) for line in lines if line.startswith("data:"))


def messages(response):
    if response.headers.get("content-type", "").startswith("text/event-stream"):
        return list(events(response.text.split("\n")))
    return [response.json()]


class Door(Client):
    """`fleetdoor serve`, and a modern client of it."""

    def __init__(self, directory, *arguments, env=None, scheme="http"):
        self.directory = directory
        self._output = directory / f"door-{time.monotonic_ns()}.log"
        with self._output.open("wb") as output:
            argv, env = [*FLEETDOOR, "serve", *map(str, arguments)], environment(directory, **(env or {}))
            self.process = subprocess.Popen(
                argv, cwd=directory, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        eventually(lambda: self.logged("listening") or self.process.poll() is not None, timeout=60)
        assert self.process.poll() is None, self.output
        listening = self.logged("listening")[0]
        self.origin = f"{scheme}://{listening['address']}"
        super().__init__(self.origin + listening["path"])

    @property
    def output(self):
        return self._output.read_text()

    def logged(self, event):
        entries = (json.loads(line) for line in self.output.split("\n")[:-1] if line.startswith('{"'))
        return [entry for entry in entries if entry.get("event") == event]

    def client(self, **options):
        return Client(self.url, **options)

    def command(self, *arguments, **options):
        return fleetdoor(self.directory, *arguments, **options)

    def wait_ready(self):
        eventually(lambda: self.http.get(self.origin + "/readyz").status_code == 200, timeout=90)
        return self

    def stop(self):
        """Ends the door, and fails if it ever printed a traceback."""
        self.http.close()
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGTERM)
            try:
                self.process.wait(2)
            except subprocess.TimeoutExpired:
                self.process.send_signal(signal.SIGTERM)  # the second one cuts the drain short
                try:
                    self.process.wait(30)
                finally:
                    self.process.kill()
        assert "Traceback" not in self.output, self.output[-5000:]

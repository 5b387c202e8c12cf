"""What the tests of views and of reloading say to a door."""

import json
import sys
from contextlib import contextmanager

from tests.door import BOTH_TYPES, Client, events, messages

MODES = ("grouped", "search")
VIEWS = {mode: {"mode": mode} for mode in MODES}


def specimen(era="modern"):
    return {"command": sys.executable, "args": ["-m", "tests.specimen", "--era", era, "--transport", "stdio"]}


def view(door, name, **options):
    return Client(f"{door.url}/{name}", **options)


def wrapped(mode, app, name, arguments):
    """The params of a `tools/call` that carries this call."""
    if mode == "grouped":
        return {"name": app, "arguments": {"op": name, "input": arguments}}
    return {"name": "call_tool", "arguments": {"name": name, "arguments": arguments}}


def said(result):
    return "\n".join(block["text"] for block in result["content"])


def key_for(door, name, role):
    made = door.command("keys", "create", name, "--role", role)
    assert made.returncode == 0, made.stderr
    return made.stdout.strip()


def audit(door, key, **filters):
    """Oldest first."""
    response = door.http.get(f"{door.origin}/v1/audit", params=filters, headers={"Authorization": f"Bearer {key}"})
    return sorted(response.json()["events"], key=lambda event: event["time"])


@contextmanager
def streamed(client, method, params, **options):
    with client.http.stream("POST", **client.request(method, params, **options)) as response:
        yield events(response.iter_lines())


class Session(Client):
    """A legacy client that has shaken hands."""

    def __init__(self, url, *, key=None, capabilities=None):
        super().__init__(url, key=key, modern=False, headers={"Accept": BOTH_TYPES})
        hello = {"protocolVersion": "2025-11-25", "capabilities": capabilities or {}}
        response = self.post("initialize", hello | {"clientInfo": {"name": "test", "version": "1"}})
        assert "result" in messages(response)[0]
        self.http.headers["Mcp-Session-Id"] = response.headers["mcp-session-id"]
        self.http.headers["MCP-Protocol-Version"] = "2025-11-25"

    def send(self, **message):
        assert self.http.post(self.url, content=json.dumps({"jsonrpc": "2.0"} | message)).status_code == 202

"""Callers of a guarded door: their keys, their clients in both eras, and what the audit log says of them."""

import itertools
import sqlite3
import sys
import threading
import time
from contextlib import asynccontextmanager, closing, contextmanager, suppress

import httpx

from gateway.config.load import load
from gateway.store.state import State
from tests.door import BOTH_TYPES, ROOT, Client, events, eventually

KEYS = {"mode": "keys"}
LEGACY = "2025-11-25"
CAN_ASK = {"elicitation": {}}
ERAS = ("modern", "legacy")

_serial = itertools.count(1)


def specimen(era, **settings):
    command = [sys.executable, "-m", "tests.specimen", "--era", era, "--transport", "http"]
    return {"run": command, "cwd": str(ROOT), "env": {"PYTHONPATH": str(ROOT)}} | settings


def state_of(directory):
    return closing(State(load(directory / "fleetdoor.toml")))


def database(directory):
    return closing(sqlite3.connect(directory / "state" / "fleetdoor.db", timeout=20, isolation_level=None))


def rows(directory, columns="category, action, target, outcome", **equal):
    """Audit events, oldest first."""
    where = " AND ".join(f"{column} = :{column}" for column in equal) or "1"
    with database(directory) as connection:
        return connection.execute(f"SELECT {columns} FROM audit WHERE {where} ORDER BY seq", equal).fetchall()


def stored_bytes(directory):
    return b"".join(path.read_bytes() for path in (directory / "state").iterdir() if path.is_file())


class Person(Client):
    """A caller with a key of its own. It is made in this process, which is quicker than the command."""

    def __init__(self, door, role="developer", *, era="modern", org="", life=None, name=None, key=None, **options):
        self.door, self.name = door, name or f"{role}-{next(_serial)}"
        expires = None if life is None else int((time.time() + life) * 1e6)
        with state_of(door.directory) as state:
            self.key = key or state.keys.create(self.name, role, org, expires)
        super().__init__(door.url + options.pop("view", ""), key=self.key, modern=era == "modern", **options)
        if era == "legacy":
            self._shake_hands()

    def _shake_hands(self):
        self.http.headers["Accept"] = BOTH_TYPES
        hello = {"protocolVersion": LEGACY, "capabilities": self.capabilities}
        greeting = self.post("initialize", hello | {"clientInfo": {"name": "test", "version": "1"}})
        self.http.headers.update({"Mcp-Session-Id": greeting.headers["mcp-session-id"], "MCP-Protocol-Version": LEGACY})
        self.http.post(self.url, json={"jsonrpc": "2.0", "method": "notifications/initialized"})

    def revoke(self):
        with state_of(self.door.directory) as state:
            state.keys.revoke(self.name)

    def events(self, columns="category, action, target, outcome", **equal):
        return rows(self.door.directory, columns, actor=self.name, **equal)

    def refusal(self, name, arguments=None):
        return self.error("tools/call", {"name": name, "arguments": arguments or {}})

    def start(self, method, params=None, **options):
        return Stream(self.http, "POST", **self.request(method, params, **options))

    def start_call(self, name, arguments=None, **options):
        return self.start("tools/call", {"name": name, "arguments": arguments or {}}, **options)

    def listen(self, **wish):
        """An open stream of changes."""
        if self.modern:
            stream = self.start("subscriptions/listen", {"notifications": wish or {"toolsListChanged": True}})
            eventually(lambda: stream.messages or stream.ended.is_set())
        else:
            stream = Stream(self.http, "GET", url=self.url)
            eventually(lambda: stream.response or stream.ended.is_set())
        return stream

    def converse(self, name, arguments, answer):
        """Calls a tool and gives `answer(question)` to each question. Returns the questions and the last reply."""
        params, questions = {"name": name, "arguments": arguments}, []

        def answered(request):
            questions.append(request["params"])
            return answer(request["params"])

        while True:
            stream = self.start("tools/call", params)
            for message in stream:
                if "method" in message and "id" in message:
                    self.http.post(self.url, json={"jsonrpc": "2.0", "id": message["id"], "result": answered(message)})
            result = stream.messages[-1].get("result", {})
            if result.get("resultType") != "input_required":
                return questions, stream.messages[-1]
            responses = {key: answered(request) for key, request in result["inputRequests"].items()}
            params |= {"inputResponses": responses, "requestState": result["requestState"]}


class Stream:
    """A request whose reply is read in the background."""

    def __init__(self, http, verb, **request):
        self.response, self.messages, self.ended = None, [], threading.Event()
        threading.Thread(target=self._read, args=(http, verb, request), daemon=True).start()

    def _read(self, http, verb, request):
        try:
            with suppress(httpx.TransportError), http.stream(verb, **request) as response:
                self.response = response
                if response.headers.get("content-type") == "text/event-stream":
                    for message in events(response.iter_lines()):
                        self.messages.append(message)
                elif response.read():
                    self.messages.append(response.json())
        finally:
            self.ended.set()

    def __iter__(self):
        for index in itertools.count():
            eventually(lambda index=index: self.ended.is_set() or len(self.messages) > index)
            if len(self.messages) <= index:
                return
            yield self.messages[index]

    @property
    def last(self):
        assert self.ended.wait(10), "the reply has not ended"
        return self.messages[-1]


@asynccontextmanager
async def official_client(person, era, **options):
    import httpx2
    import mcp
    from mcp.client.streamable_http import streamable_http_client

    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {person.key}"}, timeout=30) as http:
        transport = streamable_http_client(person.url, http_client=http)
        async with mcp.Client(transport, mode="legacy" if era == "legacy" else "auto", **options) as client:
            yield client


def furnish(app, *, prompts=(), resources=(), templates=()):
    """Gives a puppet prompts and resources too. Each answers with the params that it was asked with."""

    def read(request):
        return {"contents": [{"uri": request.params["uri"], "text": "read"}]}

    app.capabilities |= {"prompts": {}, "resources": {}, "completions": {}}
    app.on |= {
        "prompts/list": lambda _: {"prompts": [{"name": name} for name in prompts]},
        "resources/list": lambda _: {"resources": [{"uri": uri, "name": "file"} for uri in resources]},
        "resources/templates/list": lambda _: {
            "resourceTemplates": [{"uriTemplate": each, "name": "files"} for each in templates]
        },
        "prompts/get": lambda _: {"messages": []},
        "resources/read": read,
        "completion/complete": lambda _: {"completion": {"values": []}},
    }
    return app


@contextmanager
def playing(app, moves):
    """Moves for a shared puppet, for the length of a block."""
    before, app.on = app.on, app.on | moves
    try:
        yield
    finally:
        app.on = before


def asked_by(app, person):
    """What a puppet on a Unix socket was asked in this caller's name."""
    return [request for request in app.requests if request.headers.get("x-user-id") == person.name]

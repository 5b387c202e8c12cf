"""Framing on the way in and out, sessions with apps, and readers that leave or fall behind."""

import http.client
import json
import threading
from contextlib import closing
from urllib.parse import urlsplit

import psutil
import pytest

from tests.door import MODERN, eventually
from tests.protocol.agent import LEGACY, LOG, PROGRESS
from tests.protocol.asking import asks, finish, nth, say
from tests.puppet import text

MIB = 1 << 20


def _log(data):
    return {"method": LOG, "params": {"level": "error", "data": data}}


@pytest.fixture(scope="module")
def fleet(module_puppet, module_door_for):
    apps = {"new": module_puppet(), "old": module_puppet(era="legacy")}
    return module_door_for({name: app.config for name, app in apps.items()}), apps


@pytest.fixture
def door(fleet):
    for name, app in fleet[1].items():
        app.reset(name)
    return fleet[0]


@pytest.fixture
def new(fleet, door):
    return fleet[1]["new"]


@pytest.fixture
def old(fleet, door):
    return fleet[1]["old"]


def _pretty(request):
    progress = {"progressToken": request.meta["progressToken"], "progress": 1}
    messages = [{"method": PROGRESS, "params": progress | {"_meta": {"a": [1, 2]}}}]
    messages.append({"id": request.id, "result": text("a\nb")})
    stream = b": hello\r\n\r\nid: 1\r\ndata:\r\n\r\n"
    for message in messages:
        lines = json.dumps({"jsonrpc": "2.0"} | message, indent=2).encode().split(b"\n")
        stream += b"event: message\r\n" + b"".join(b"data: %b\r\n: beat\r\n" % line for line in lines) + b"\r\n"
    request.stream(stream[at : at + 7] for at in range(0, len(stream), 7))


@pytest.mark.parametrize("over", ["http", "stdio"])
def test_pretty_json_in_events_with_crlf_and_comments_arrives_as_whole_messages(door, old, connect, stdio_for, over):
    old.on["tools/call"] = _pretty
    agent = connect(door) if over == "http" else stdio_for({"old": old.config})
    assert agent.call("old", meta={"progressToken": "p"})["content"] == text("a\nb")["content"]
    assert agent.heard(PROGRESS) == [{"progressToken": "p", "progress": 1, "_meta": {"a": [1, 2]}}]


def test_a_reply_is_json_unless_something_came_before_it(caller):
    ann = caller("ann")
    flights = [ann.start_call(f"legacy_{name}", meta={"progressToken": 1}) for name in ("echo", "chatter")]
    kinds = [flight.reply() and flight.headers.get_content_type() for flight in flights]
    assert kinds == ["application/json", "text/event-stream"]


def test_an_app_that_forgot_its_session_gets_one_new_handshake(door, old, connect):
    agent = connect(door)
    agent.call("old")
    old.sessions.clear()
    old.reset("old")
    replies = [flight.reply() for flight in [agent.start_call("old", {"n": n}) for n in range(5)]]
    assert [reply["result"]["structuredContent"]["arguments"] for reply in replies] == [{"n": n} for n in range(5)]
    assert len(old.received("initialize")) == 1
    assert {request.headers["mcp-protocol-version"] for request in old.received("tools/call")} == {old.revision}


def test_a_client_that_leaves_halfway_costs_the_apps_connection_and_nothing_else(door, new, connect):
    new.on["tools/call"] = lambda request: say(request, _log("half"))
    agent = connect(door)
    agent.set_level("error")
    flight = agent.start_call("new")
    agent.wait_for(lambda: agent.heard(LOG))
    flight.hang_up()
    assert nth(new, "tools/call").connection.closed.wait(20)
    del new.on["tools/call"]
    assert agent.data("new", {"n": 1}) == {"name": "new", "arguments": {"n": 1}}


def test_a_reader_that_falls_behind_is_dropped_with_its_call(door, new):
    dropped, sent = threading.Event(), []

    def flood(request):
        try:
            for _ in range(2048):
                say(request, _log("x" * (MIB // 8)))
                sent.append(MIB // 8)
        finally:
            dropped.set()

    new.on["tools/call"] = flood
    asked = door.request("tools/call", {"name": "new"}, meta={"io.modelcontextprotocol/logLevel": "error"})
    url = urlsplit(door.url)
    with closing(http.client.HTTPConnection(url.netloc)) as deaf:
        deaf.request("POST", url.path, json.dumps(asked["json"]), asked["headers"])
        assert dropped.wait(60)
        assert 4 * MIB < sum(sent) < 64 * MIB
        assert door.names() == ["new", "old"]
        port = deaf.sock.getsockname()[1]
        held = psutil.Process(door.process.pid).net_connections
        eventually(lambda: port not in [connection.raddr.port for connection in held() if connection.raddr], timeout=10)


@pytest.mark.parametrize("over", ["http", "stdio"])
def test_a_reader_that_keeps_up_is_not_dropped_for_one_large_message(door, new, connect, stdio_for, over):
    new.on["tools/call"] = lambda request: finish(request, _log("x" * 5 * MIB), _log("y"))
    agent = connect(door) if over == "http" else stdio_for({"new": new.config})
    agent.set_level("error")
    assert agent.call("new")["content"] == text("done")["content"]
    assert [len(notice["data"]) for notice in agent.heard(LOG)] == [5 * MIB, 1]


@pytest.mark.parametrize("revision", [MODERN, LEGACY])
def test_an_app_that_never_stops_asking_fails_its_call(door, old, connect, revision):
    old.on["tools/call"] = lambda request: [asks(request) for _ in range(200)] and None
    reply = connect(door, revision).exchange("tools/call", {"name": "old"})
    assert "error" in reply or reply["result"]["isError"]


def test_declared_capabilities_cannot_fill_the_doors_memory(puppet, door_for, connect):
    door = door_for({"app": puppet("t", transport="zap", era="legacy").config})
    agent, memory = connect(door), psutil.Process(door.process.pid).memory_info
    agent.call("t")
    before = memory().rss
    for number in range(60):
        agent.capabilities = {"sampling": {"padding": f"{number}" + "x" * 2 * MIB}}
        agent.start_call("t").reply()
        agent.forget()
    assert memory().rss - before < 60 * MIB


def test_one_caller_cannot_take_every_process_of_an_interactive_app(puppet, keyed_door_for, connect):
    app = puppet("t", transport="stdio", era="legacy")
    app.on["tools/call"] = asks
    door = keyed_door_for({"app": app.config | {"interactive": True}}, server={"call_timeout": 1})
    ann = connect(door, key=door.keys["ann"])
    flights = []
    for number in range(12):
        ann.capabilities = {"elicitation": {}, "sampling": {"variant": number}}
        flights.append(ann.start_call("t"))
    for flight in flights:
        flight.reply()
    assert len([process for process in app.processes if not process.closed.is_set()]) <= 1 + 8


def test_one_callers_sessions_with_an_app_do_not_end_anothers(puppet, keyed_door_for, connect):
    app = puppet("t", era="legacy")
    door = keyed_door_for({"app": app.config}, server={"max_sessions": 4})
    ann, bob = (connect(door, key=key) for key in door.keys.values())
    bob.call("t")
    for number in range(8):
        ann.capabilities = {"sampling": {"variant": number}}
        ann.call("t")
    bob.call("t")
    first, *_, last = (request.headers["mcp-session-id"] for request in app.received("tools/call"))
    assert first == last

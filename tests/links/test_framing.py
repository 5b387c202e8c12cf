"""Odd but valid replies, replies over the limit, and clients that leave."""

import base64
import json

import psutil
import pytest

from tests.door import events, eventually, messages
from tests.federation.reading import may_have_run, outages
from tests.puppet import moves, text, tool, zap
from tests.puppet.request import EVENTS

OK = text("ok")


@pytest.fixture(scope="module")
def _fleet(module_puppet, module_door_for):
    apps = {way: module_puppet(way, transport=way) for way in ("unix", "tls", "zap", "stdio")}
    apps["legacy"] = module_puppet("legacy", transport="stdio", era="legacy")
    configs = {way: app.config for way, app in apps.items()}
    door = module_door_for(configs, env=apps["tls"].trust, server={"call_timeout": 20, "list_timeout": 20})
    door.list()
    return door, apps


@pytest.fixture
def fleet(_fleet):
    for way, app in _fleet[1].items():
        app.reset(way)
    return _fleet


def pretty(request, result=OK):
    return json.dumps(json.loads(request.envelope(result)), indent=2).encode()


STREAMS = {
    "crlf and comments": lambda r: (
        b": hi\r\n\r\nid: 1\r\nevent: message\r\n: more\r\ndata: %b\r\n\r\n" % r.envelope(OK)
    ),
    "cr alone": lambda r: b"data:%b\r\r" % r.envelope(OK),
    "several lines": lambda r: b"".join(b"data: %b\n" % line for line in pretty(r).split(b"\n")) + b"\n",
    "byte order mark": lambda r: b"\xef\xbb\xbfdata: %b\n\n" % r.envelope(OK),
    "priming and pings": lambda r: b"id: 0\ndata:\n\nevent: ping\ndata: hello\n\ndata: %b\n\n" % r.envelope(OK),
}


@pytest.mark.parametrize("way", ["unix", "tls", "zap"])
@pytest.mark.parametrize("stream", STREAMS.values(), ids=STREAMS)
def test_an_event_stream_is_parsed_however_it_is_written(fleet, way, stream):
    door, apps = fleet
    headers = {"Content-Type": "text/event-stream; charset=utf-8"}
    apps[way].on["tools/call"] = lambda request: request.stream([bytes([byte]) for byte in stream(request)], headers)
    assert door.call(way)["content"] == OK["content"]


def test_the_reply_counts_though_its_stream_stays_open(fleet):
    door, apps = fleet

    def answer_and_stay(request):
        request.stream([b"data: %b\n\n" % request.envelope(OK)], end=False)
        moves.hang(request)

    apps["unix"].on["tools/call"] = answer_and_stay
    assert [door.call("unix")["content"] for _ in range(2)] == [OK["content"]] * 2
    eventually(lambda: all(request.connection.closed.is_set() for request in apps["unix"].requests))


@pytest.mark.parametrize(
    "head",
    [
        b"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n",
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK\r\n\r\n",
    ],
)
@pytest.mark.parametrize("way", ["unix", "tls"])
def test_a_body_may_end_with_its_connection(fleet, way, head):
    door, apps = fleet
    apps[way].on["tools/call"] = lambda r: r.connection.write(head + r.envelope(OK)) or moves.die(r)
    assert [door.call(way)["content"] for _ in range(2)] == [OK["content"]] * 2


@pytest.mark.parametrize("way", ["unix", "tls"])
def test_a_second_response_to_one_request_never_answers_the_next(fleet, way):
    door, apps = fleet

    def twice(request):
        body = request.envelope(text(request.params["arguments"]["word"]))
        request.connection.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body) * 2)

    apps[way].on["tools/call"] = twice
    assert [door.call(way, {"word": word})["content"][0]["text"] for word in "abc"] == ["a", "b", "c"]


@pytest.mark.parametrize("transport", ["tcp", "tls"])
def test_a_stray_404_after_a_response_does_not_run_the_next_call_twice(puppet, door_for, transport):
    app = puppet("t", transport=transport, era="legacy")
    door = door_for({"app": app.config}, env=app.trust)

    def answer_and_stray(request):
        body, stray = request.envelope(OK), b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n"
        request.connection.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b%b" % (len(body), body, stray))

    app.on["tools/call"] = answer_and_stray
    assert [door.call("t", {"word": word})["content"] for word in "abc"] == [OK["content"]] * 3
    assert [request.params["arguments"]["word"] for request in app.received("tools/call")] == ["a", "b", "c"]


BAD_ZAP = {
    "plain http": b"HTTP/1.1 400 Bad Request\r\n\r\n",
    "zero length": bytes(4),
    "bad magic": zap.response(200).replace(b"ZAP", b"PAZ"),
    "data before a head": zap.frame(zap.DATA, [b"{}"]),
    "a response mid-stream": zap.response(200, kind=zap.HEAD) + zap.response(200),
    "line break in a session id": zap.response(200, [(b"Mcp-Session-Id", b"a\r\nX-User-Id: b")]),
}


@pytest.mark.parametrize("data", BAD_ZAP.values(), ids=BAD_ZAP)
def test_a_bad_zap_frame_fails_that_call_alone(fleet, data):
    door, apps = fleet
    apps["zap"].on["tools/call"] = moves.raw(data)
    assert outages(door.call("zap")) == {"zap": "garbage"}
    apps["zap"].on.clear()
    assert door.call("zap")["structuredContent"]["name"] == "zap"


@pytest.mark.parametrize(
    ("way", "shape"),
    [
        ("stdio", b'{"jsonrpc":"2.0","id":ID,"result":{"blob":"BLOB"}}'),
        ("legacy", b'{"result":{"blob":"BLOB"},"jsonrpc":"2.0","id":ID}'),
        ("unix", b'{"jsonrpc":"2.0","id":ID,"result":{"blob":"BLOB"}}'),
    ],
    ids=["stdio, id first", "stdio, id last", "http"],
)
def test_a_message_over_the_limit_fails_that_call_and_the_app_stays_usable(fleet, way, shape):
    door, apps = fleet
    app, starts = apps[way], len(apps[way].processes)
    app.on["tools/call"] = lambda r: r.reply(
        200, shape.replace(b"ID", b"%d" % r.id).replace(b"BLOB", b"x" * (65 << 20))
    )
    result = door.call(way)
    assert may_have_run(result, way)
    assert "64 MiB" in result["content"][0]["text"]
    app.on.clear()
    assert door.call(way)["structuredContent"]["name"] == way
    assert len(app.processes) == starts


def test_noise_on_stdout_is_skipped(fleet):
    door, apps = fleet

    def noisy(request):
        request.connection.write(b'Server ready!\r\n\n\xff\xfe\n[1]\n{"level":"info"}\n')
        request.connection.write(b'{"jsonrpc":"2.0","id":"nobody asked","result":{}}\n')
        request.connection.write(request.envelope(OK) + b"\r\n")

    apps["legacy"].on["tools/call"] = noisy
    assert door.call("legacy")["content"] == OK["content"]


def test_a_json_log_line_on_stdout_is_not_taken_for_the_reply(fleet):
    door, apps = fleet

    def log_then_answer(request):
        request.connection.write(b'{"level":"info","msg":"handling a request","id":%d}\n' % request.id)
        return OK

    apps["legacy"].on["tools/call"] = log_then_answer
    assert door.call("legacy")["content"] == OK["content"]


def test_pretty_printed_arguments_reach_a_stdio_app_as_one_line(fleet):
    door, _ = fleet
    arguments = {"list": [1, 2], "text": "two\nlines"}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "legacy", "arguments": arguments}}
    reply = door.http.post(door.url, content=json.dumps(body, indent=2).replace("\n", "\r\n")).json()
    assert reply["result"]["structuredContent"]["arguments"] == arguments


def progress(request):
    params = {"progressToken": request.meta["progressToken"], "progress": 1}
    message = {"jsonrpc": "2.0", "method": "notifications/progress", "params": params}
    return b"data: %b\n\n" % json.dumps(message).encode()


def test_a_pretty_printed_result_reaches_a_client_as_one_event(fleet):
    door, apps = fleet
    apps["unix"].on["tools/call"] = lambda r: r.stream([progress(r), STREAMS["several lines"](r)], EVENTS)
    first, last = messages(door.post("tools/call", {"name": "unix"}, meta={"progressToken": "p"}))
    assert (first["params"], last["result"]["content"]) == ({"progressToken": "p", "progress": 1}, OK["content"])


@pytest.mark.parametrize("way", ["unix", "tls", "zap"])
def test_a_client_that_leaves_mid_reply_closes_the_half_read_connection(fleet, way):
    door, apps = fleet
    app = apps[way]
    app.on["tools/call"] = lambda r: r.stream([progress(r), b'data: {"jsonrpc"'], end=False) or moves.hang(r)
    with door.http.stream("POST", **door.request("tools/call", {"name": way}, meta={"progressToken": 1})) as response:
        assert next(events(response.iter_lines()))["method"] == "notifications/progress"
    assert app.requests[0].connection.closed.wait(10)
    app.on.clear()
    assert door.call(way)["structuredContent"]["name"] == way


def test_failed_calls_leak_no_descriptors(fleet):
    door, apps = fleet
    process = psutil.Process(door.process.pid)
    before = process.num_fds()
    for move in (moves.die, moves.cut, moves.raw(b"garbage\r\n\r\n"), moves.status(500)):
        for way in ("unix", "zap"):
            apps[way].on["tools/call"] = move
            assert all(door.call(way)["isError"] for _ in range(20))
    eventually(lambda: process.num_fds() <= before)


def test_large_capabilities_are_not_kept_after_their_requests(puppet, door_for):
    app = puppet("t", era="legacy")
    app.on["initialize"] = lambda request: (app.requests.clear(), app.behave(request))[1]
    door = door_for({"app": app.config})
    door.list()
    process = psutil.Process(door.process.pid)
    before = process.memory_info().rss
    for number in range(30):
        door.capabilities = {"sampling": {"note": f"{number}" + "x" * (3 << 20)}}
        assert door.post("tools/list").status_code < 500
    assert process.memory_info().rss - before < 80 << 20


def test_a_name_that_no_header_can_hold_is_mirrored_in_base64(fleet):
    door, apps = fleet
    apps["zap"].tools.append(tool("größe\r\nX-User-Id: root"))
    door.list()
    door.client(modern=False).call(name := apps["zap"].tools[1]["name"])
    (request,) = apps["zap"].received("tools/call")
    assert request.headers["mcp-name"] == f"=?base64?{base64.b64encode(name.encode()).decode()}?="
    assert [value for header, value in request.header_pairs if header == "x-user-id"] == ["local"]


def test_a_legacy_app_that_pings_mid_call_is_answered(fleet):
    door, apps = fleet
    app = apps["legacy"]

    def ping_first(request):
        request.connection.write(b'{"jsonrpc":"2.0","id":%d,"method":"ping"}\n' % request.id)
        return text(eventually(lambda: app.received("reply"))[0].body.decode())

    app.on["tools/call"] = ping_first
    pong = json.loads(door.call("legacy")["content"][0]["text"])
    assert pong == {"jsonrpc": "2.0", "id": app.received("tools/call")[0].id, "result": {}}

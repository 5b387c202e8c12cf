"""The endpoint as a client meets it: bare requests, Host and Origin, and bad input."""

import http.client
import json
import socket
from contextlib import suppress
from urllib.parse import urlsplit

import psutil
import pytest

from gateway.protocol.jsonrpc import MAX_DEPTH
from tests.door import MODERN

LIMIT = 300_000
LIST = b'{"jsonrpc":"2.0","id":1,"method":"tools/list"}'


@pytest.fixture(scope="module")
def app(module_puppet):
    return module_puppet("t")


@pytest.fixture(scope="module")
def _door(module_door_for, app):
    server = {"max_body_size": LIMIT, "allowed_origins": ["https://app.example.com"]}
    return module_door_for({"app": app.config}, server=server)


@pytest.fixture
def door(_door, app):
    _door.list()
    app.requests.clear()
    yield _door
    assert _door.names() == ["t"]


def send(door, body=LIST, headers=None, verb="POST", path="/v1/mcp"):
    """With no header but those given, Host and the body's length."""
    connection = http.client.HTTPConnection(urlsplit(door.url).netloc, timeout=20)
    try:
        connection.request(verb, path, body, headers or {})
        response = connection.getresponse()
        content = response.read()
    finally:
        connection.close()
    is_json = response.getheader("content-type") == "application/json"
    return response.status, json.loads(content) if is_json and content else content


def call(params):
    return b'{"jsonrpc":"2.0","id":7,"method":"tools/call","params":%b}' % params


def nested(depth):
    """A call whose JSON is this deep in all."""
    return call(b'{"name":"t","arguments":{"a":%b%b}}' % (b"[" * (depth - 3), b"]" * (depth - 3)))


@pytest.mark.parametrize("path", ["/v1/mcp", "/mcp", "/v1/mcp/", "/mcp?from=curl"])
@pytest.mark.parametrize("headers", [{}, {"Accept": "*/*", "Content-Type": "application/x-www-form-urlencoded"}])
def test_a_bare_list_and_call_are_served_as_json(door, path, headers):
    status, listed = send(door, LIST, headers, path=path)
    assert (status, listed["id"], [tool["name"] for tool in listed["result"]["tools"]]) == (200, 1, ["t"])
    status, called = send(door, call(b'{"name":"t","arguments":{"n":1}}'), headers, path=path)
    assert (status, called["result"]["structuredContent"]) == (200, {"name": "t", "arguments": {"n": 1}})


def test_an_offer_to_upgrade_is_ignored(door):
    """Java's HttpClient and `curl --http2` make one on every plain connection."""
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABk"}
    status, reply = send(door, LIST, offer)
    assert (status, "result" in reply) == (200, True)


@pytest.mark.parametrize("request_id", [0, -1, 2**53, 10**25, "1", "", 'é"\n'])
def test_an_id_comes_back_as_it_was_sent(door, request_id):
    _, reply = send(door, json.dumps({"jsonrpc": "2.0", "id": request_id, "method": "tools/list"}))
    assert (reply["id"], "result" in reply) == (request_id, True)


def test_a_call_without_an_id_is_a_notification_and_does_not_run(door, app):
    assert send(door, b'{"jsonrpc":"2.0","method":"tools/call","params":{"name":"t"}}') == (202, b"")
    assert app.requests == []


BAD = {
    "empty": (b"", -32700),
    "cut short": (LIST[:-1], -32700),
    "trailing text": (LIST + b"x", -32700),
    "not json": (b"name=t", -32700),
    "utf-16": (LIST.decode().encode("utf-16"), -32700),
    "bad utf-8 in the method": (LIST.replace(b"list", b"\xff"), -32700),
    "bad utf-8 in an argument": (call(b'{"name":"t","arguments":{"a":"\xc3("}}'), -32700),
    "bad utf-8 in a wrong envelope": (b'{"id":"\xff","jsonrpc":1}', -32700),
    "bad utf-8 in a batch": (b'["\xff"]', -32700),
    "nan": (call(b'{"name":"t","arguments":{"a":NaN}}'), -32700),
    "line break in a string": (call(b'{"name":"t","arguments":{"a":"1\n2"}}'), -32700),
    "null": (b"null", -32600),
    "a number": (b"7", -32600),
    "an empty batch": (b"[]", -32600),
    "an empty object": (b"{}", -32600),
    "no jsonrpc": (b'{"id":1,"method":"tools/list"}', -32600),
    "jsonrpc 1.0": (LIST.replace(b"2.0", b"1.0"), -32600),
    "no method": (b'{"jsonrpc":"2.0","id":1}', -32600),
    "method is a number": (LIST.replace(b'"tools/list"', b"7"), -32600),
    "null id": (LIST.replace(b":1", b":null"), -32600),
    "true as id": (LIST.replace(b":1", b":true"), -32600),
    "object as id": (LIST.replace(b":1", b":{}"), -32600),
    "id of 5000 digits": (LIST.replace(b":1", b":" + b"9" * 5000), -32600),
    "params is text": (call(b'"t"'), -32600),
    "one level too deep": (nested(MAX_DEPTH + 1), -32600),
    "very deep": (nested(100_000), -32600),
    "deep and never closed": (b"[" * 200_000, -32600),
}


@pytest.mark.parametrize(("body", "code"), BAD.values(), ids=BAD)
def test_a_bad_message_gets_a_400_with_a_json_rpc_error(door, app, body, code):
    status, reply = send(door, body)
    assert (status, reply["error"]["code"], app.requests) == (400, code, [])
    assert 0 < len(reply["error"]["message"]) < 500


@pytest.mark.parametrize(
    "params",
    [b"{}", b"null", b'{"name":7}', b'{"name":null}', b'{"name":"t","_meta":[]}', b'{"name":"%b"}' % (b"n" * 100_000)],
    ids=lambda params: params[:30].decode(),
)
def test_bad_params_get_their_error_under_the_requests_id(door, app, params):
    status, reply = send(door, call(params))
    assert (reply["id"], reply["error"]["code"], app.received("tools/call")) == (7, -32602, [])
    assert status in (200, 400)
    assert len(reply["error"]["message"]) < 500


@pytest.mark.parametrize(
    "params",
    [rb'{"name":"\ud800"}', rb'{"name":"t\r\nX-User-Id: root"}', rb'{"name":"t","\udc00":1}', rb'{"name":"\u0000"}'],
)
def test_odd_characters_cause_no_failure_of_the_door(door, params):
    status, reply = send(door, call(params))
    assert status in (200, 400)
    assert reply.get("error", {}).get("code") != -32603


def test_an_unknown_method_is_not_found(door):
    assert door.error("tools/juggle")["code"] == door.client(modern=False).error("tools/juggle")["code"] == -32601


@pytest.mark.parametrize(
    "body",
    [nested(MAX_DEPTH), call(b'{"name":"t","arguments":{"a":"\\\\\\"%b"}}' % (b"[{" * 500))],
    ids=["at the limit", "text"],
)
def test_depth_counts_up_to_the_limit_and_not_in_strings(door, body):
    assert send(door, body)[1]["result"]["structuredContent"]["arguments"] == json.loads(body)["params"]["arguments"]


@pytest.mark.parametrize(
    "framed", [lambda body: body, lambda body: iter([body[:99], body[99:]])], ids=["whole", "chunked"]
)
def test_a_body_may_have_max_body_size_and_no_more(door, framed):
    assert send(door, framed(LIST.ljust(LIMIT)))[0] == 200
    status, reply = send(door, framed(LIST.ljust(LIMIT + 1)))
    assert (status, "max_body_size" in reply["error"]["message"]) == (413, True)


def test_a_body_announced_as_too_large_is_refused_before_it_is_sent(door):
    assert send(door, b"", {"Content-Length": str(10**12)})[0] == 413


@pytest.mark.parametrize(
    "data",
    [
        b"\x16\x03\x01\x02\x00\x01\x00",
        b"POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Length: ten\r\n\r\n",
        b"POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
        b"POST /mcp HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
        b"POST /mcp HTTP/1.1\r\nHost: localhost\r\nHost: other.example\r\n\r\n",
        b"POST /mcp HTTP/1.1\r\n\r\n",
        b"GET /%ff\xff HTTP/1.1\r\nHost: localhost\r\n\r\n",
        b"POST /mcp HTTP/1.1\r\nHost: localhost\r\nX-Long: " + b"x" * 2_000_000,
    ],
    ids=["tls", "bad length", "two framings", "bad chunk", "two hosts", "no host", "bad path", "header without end"],
)
def test_broken_http_is_refused(door, app, data):
    reply = b""
    with socket.create_connection(("127.0.0.1", urlsplit(door.url).port), timeout=10) as client:
        with suppress(ConnectionError):
            client.sendall(data)
        with suppress(ConnectionError):
            reply = client.recv(100)
    assert (reply[:10] in (b"HTTP/1.1 4", b""), app.requests) == (True, [])


def test_a_request_that_its_client_leaves_unfinished_does_not_run(door, app):
    body = call(b'{"name":"t"}')
    with socket.create_connection(("127.0.0.1", urlsplit(door.url).port)) as client:
        client.sendall(b"POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b" % (len(body) + 1, body))
    door.list()
    assert app.methods == ["tools/list"]


@pytest.mark.parametrize(
    ("verb", "path", "status"),
    [("GET", "/v1/mcp", 405), ("PUT", "/mcp", 405), ("HEAD", "/mcp", 405), ("POST", "/", 404), ("POST", "/mcpx", 404)],
)
def test_other_verbs_and_paths_are_refused(door, app, verb, path, status):
    assert (send(door, verb=verb, path=path)[0], app.requests) == (status, [])


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((host, 200) for host in ("localhost", "LOCALHOST:8200", "127.0.0.1:1", "[::1]:8200", "[::1]")),
        *((host, 403) for host in ("other.example", "localhost.other.example", "127.0.0.1.other.example:80", "")),
    ],
)
def test_on_loopback_only_local_names_pass_as_host(door, app, host, status):
    assert (send(door, headers={"Host": host})[0], bool(app.requests)) == (status, status == 200)


@pytest.mark.parametrize(
    ("origin", "status"),
    [
        ("https://app.example.com", 200),
        *((origin, 403) for origin in ("https://other.example", "http://app.example.com", "null", "")),
        *((origin, 403) for origin in ("https://app.example.com.other.example", "https://app.example.com:444")),
    ],
)
def test_only_an_allowed_origin_passes(door, app, origin, status):
    assert (send(door, headers={"Origin": origin})[0], bool(app.requests)) == (status, status == 200)


@pytest.mark.parametrize("path", ["/healthz", "/readyz"])
def test_probes_check_no_host_and_ask_no_app(door, app, path):
    assert (send(door, None, {"Host": "pod.example"}, "GET", path)[0], app.requests) == (200, [])


@pytest.mark.parametrize(
    "header", [{"Mcp-Name": "other"}, {"Mcp-Method": "tools/list"}, {"MCP-Protocol-Version": "2025-06-18"}]
)
def test_a_header_that_contradicts_the_body_stops_the_call(door, app, header):
    response = door.post("tools/call", {"name": "t"}, headers=header)
    assert (response.status_code, response.json()["error"]["code"], app.requests) == (400, -32020, [])


def test_an_unknown_revision_is_told_the_supported_ones(door):
    request = door.request("tools/list", headers={"MCP-Protocol-Version": "2099-01-01"})
    request["json"]["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2099-01-01"
    response = door.http.post(**request)
    assert (response.status_code, response.json()["error"]["code"]) == (400, -32022)
    assert MODERN in response.json()["error"]["data"]["supported"]


@pytest.mark.parametrize("name", ["unknown", "t"], ids=["the door refuses", "the app fails"])
def test_a_request_that_fails_is_not_kept_in_memory(puppet, door_for, name):
    app = puppet("t")
    app.on["tools/call"] = lambda request: app.requests.clear() or request.reply(500)
    door = door_for({"app": app.config})
    door.list()
    process, body = psutil.Process(door.process.pid), call(b'{"name":"%b"}' % name.encode()).ljust(3 << 20)
    before = process.memory_info().rss
    for _ in range(40):
        reply = send(door, body)[1]
        assert "error" in reply or reply["result"]["isError"]
    assert process.memory_info().rss - before < 60 << 20

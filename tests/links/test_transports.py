"""Every way to reach an app, in both eras, behind one door."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.door import ANSWERED, MODERN, UNAVAILABLE
from tests.puppet import moves, text

WAYS = {
    f"{way}-{era}": {"era": era} | options
    for era in ("modern", "legacy")
    for way, options in {
        **{transport: {"transport": transport} for transport in ("unix", "tcp", "tls", "zap", "stdio")},
        **{f"{transport}-sse": {"transport": transport, "replies": "sse"} for transport in ("unix", "tls", "zap")},
        "run": {"launched": True},
        "run-zap": {"launched": True, "transport": "zap"},
    }.items()
}
FRAMINGS = ["unix-modern", "tcp-legacy", "tls-modern", "zap-modern", "zap-sse-modern", "unix-sse-legacy"]
FRAMINGS += ["stdio-modern", "stdio-legacy"]


@pytest.fixture(scope="module")
def apps(module_puppet):
    return {name: module_puppet(name, **options) for name, options in WAYS.items()}


@pytest.fixture(scope="module")
def door(module_door_for, apps):
    configs = {name: app.config for name, app in apps.items()}
    door = module_door_for(configs, env=apps["tls-modern"].trust, server={"list_timeout": 30})
    door.list()
    return door


@pytest.fixture
def app(apps, door, way):
    apps[way].reset(way)
    yield apps[way]
    apps[way].reset(way)


def test_one_list_spans_every_transport_and_era(door):
    listed = door.list()
    assert listed["_meta"].get(UNAVAILABLE) is None
    assert [tool["name"] for tool in listed["tools"]] == list(WAYS)
    assert listed["_meta"][ANSWERED] == dict.fromkeys(WAYS, 1)


@pytest.mark.parametrize("way", WAYS)
def test_a_call_reaches_its_app_once(door, app, way):
    arguments = {"text": "naïve ☃ 😀 \n\u2028", "nested": [None, {"a": 1.5}]}
    assert door.call(way, arguments)["structuredContent"] == {"name": way, "arguments": arguments}
    assert app.methods == ["tools/call"]


@pytest.mark.parametrize("way", FRAMINGS)
def test_five_megabytes_pass_each_way(door, app, way):
    app.on["tools/call"] = lambda request: text(request.params["arguments"]["blob"][::-1])
    blob = "0123456789" * 500_000
    assert door.call(way, {"blob": blob})["content"][0]["text"] == blob[::-1]


@pytest.mark.parametrize("way", FRAMINGS)
def test_ten_calls_at_once_with_one_id_each_get_their_own_reply(door, app, way):
    together = threading.Barrier(10, timeout=30)
    app.on["tools/call"] = lambda request: (together.wait(), app.behave(request))[1]

    def call(number):
        request = door.request("tools/call", {"name": way, "arguments": {"n": number}})
        request["json"]["id"] = 1
        reply = door.http.post(**request).json()
        return reply["id"], reply["result"]["structuredContent"]["arguments"]["n"]

    with ThreadPoolExecutor(10) as pool:
        assert list(pool.map(call, range(10))) == [(1, number) for number in range(10)]


@pytest.mark.parametrize("way", FRAMINGS)
def test_numbers_and_escapes_keep_their_spelling(door, app, way):
    exact = rb'{"big":123456789012345678901234567890,"small":1.10,"far":1e400,"zero":-0.0,"escape":"\u00e9\/"}'
    app.on["tools/call"] = moves.result(b'{"content":[],"structuredContent":%b}' % exact)
    body = b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"%b","arguments":%b}}'
    assert exact in door.http.post(door.url, content=body % (way.encode(), exact)).content
    assert exact in app.received("tools/call")[0].body


@pytest.mark.parametrize("way", ["unix-modern", "stdio-legacy"])
def test_half_a_surrogate_pair_in_a_result_is_relayed(door, app, way):
    """JavaScript writes one whenever it cuts a string in the middle of an emoji."""
    app.on["tools/call"] = moves.result(text("cut here: \ud83d"))
    assert door.call(way)["content"][0]["text"] in ("cut here: \ud83d", "cut here: \ufffd")


@pytest.mark.parametrize("way", [way for way in WAYS if way.endswith("modern") and "stdio" not in way])
def test_a_modern_hop_gets_headers_and_meta_of_its_own(door, app, way):
    door.client(modern=False).call(way)
    (request,) = app.received("tools/call")
    mirrors = {name: value for name, value in request.header_pairs if name.startswith("mcp-")}
    assert mirrors == {"mcp-protocol-version": MODERN, "mcp-method": "tools/call", "mcp-name": way}
    assert (request.verb, request.target) == ("POST", "/mcp")
    assert {kind.strip() for kind in request.headers["accept"].split(",")} == {"application/json", "text/event-stream"}
    assert request.meta["io.modelcontextprotocol/protocolVersion"] == MODERN
    assert request.meta["io.modelcontextprotocol/clientCapabilities"] == {}


@pytest.mark.parametrize("way", [way for way in WAYS if way.endswith("legacy")])
def test_a_legacy_hop_gets_the_callers_meta_without_the_modern_keys(door, app, way):
    door.call(way, meta={"acme/trace": "t-1", "io.modelcontextprotocol/clientInfo": {"name": "c", "version": "1"}})
    assert app.received("tools/call")[0].meta == {"acme/trace": "t-1"}


@pytest.mark.parametrize("way", ["unix-modern", "unix-legacy", "run-modern", "zap-modern"])
def test_a_socket_app_gets_a_host_with_a_port_and_the_verified_caller(door, app, way):
    forged = ["X-User-Id", "X-User-Roles", "X-Org-Id", "X-Project-Id", "X-User-Name", "X-User-Email", "X-User-Owner"]
    forged += ["X-Acted-By", "X-User-IsAdmin", "X-User-IsOrgAdmin"]
    door.call(way, headers=dict.fromkeys(forged, "forged"))
    (request,) = app.received("tools/call")
    assert request.headers["host"] == "localhost:80"
    identity = [(name, value) for name, value in request.header_pairs if name.startswith("x-")]
    assert identity == [("x-user-id", "local"), ("x-user-roles", "admin")]


@pytest.mark.parametrize("way", ["tcp-modern", "tcp-legacy", "tls-modern", "zap-modern"])
def test_no_header_of_the_client_reaches_an_app(door, app, way):
    headers = {"Authorization": "Bearer private", "Cookie": "id=private", "X-Tenant": "private"}
    door.call(way, headers=headers | {"Origin": door.origin})
    (request,) = app.received("tools/call")
    assert "origin" not in request.headers
    assert [pair for pair in request.header_pairs if "private" in pair[1]] == []


@pytest.mark.parametrize("way", ["tcp-modern", "tls-modern"])
def test_a_cookie_that_an_app_sets_is_not_sent_back(door, app, way):
    app.on["tools/call"] = lambda request: request.result(text("ok"), {"Set-Cookie": "user=first; Path=/"})
    door.call(way)
    door.call(way)
    assert [request.headers.get("cookie") for request in app.received("tools/call")] == [None, None]


@pytest.mark.parametrize("way", ["tls-modern"])
def test_no_librarys_default_timeout_cuts_a_long_call(door, app, way):
    def outlast_httpx(request):
        request.connection.closed.wait(5.5)
        return text("done")

    app.on["tools/call"] = outlast_httpx
    assert door.call(way)["content"] == text("done")["content"]


def test_an_untrusted_certificate_is_an_outage_and_nothing_is_sent(puppet, door_for):
    app = puppet("a", transport="tls")
    (absent,) = door_for({"app": app.config}).list()["_meta"][UNAVAILABLE]
    assert (absent["app"], absent["reason"]) == ("app", "unreachable")
    assert "certificate" in absent["error"].lower()
    assert app.requests == []

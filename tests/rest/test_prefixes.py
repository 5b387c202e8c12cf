"""Plain HTTP under an app's prefix."""

import http.client
import json
import socket
import threading
from contextlib import closing
from functools import partial

import httpx
import psutil
import pytest

from gateway import __version__
from tests.door import UNAVAILABLE, eventually
from tests.puppet import moves

WAYS = ("unix", "tcp", "tls", "zap")


@pytest.fixture(scope="module")
def apps(module_puppet):
    return {way: module_puppet(transport=way) for way in WAYS}


@pytest.fixture(scope="module")
def door(module_door_for, module_puppet, apps, shop_origin):
    configs = {way: app.config | {"identity": True, "forward_headers": ["X-Tenant"]} for way, app in apps.items()}
    configs["shop"] = {"openapi": f"{shop_origin}/openapi.json"}
    configs["inner"] = {"url": apps["tcp"].config["url"].replace("/mcp", "/v1/inner/mcp")}
    configs["dead"] = module_puppet(listening=False).config
    configs["exits"] = {"run": ["python", "-c", ""], "lazy": True}
    configs["slow"] = apps["unix"].config | {"call_timeout": 0.2}
    configs = {name: config | {"http_prefix": f"/v1/{name}"} for name, config in configs.items()}
    return module_door_for(configs, env=apps["tls"].trust)


@pytest.fixture(params=WAYS)
def way(request):
    return request.param


@pytest.fixture
def app(apps, way):
    apps[way].reset()
    return apps[way]


def test_only_what_describes_the_content_passes_either_way(door, app, way):
    said = {"ETag": '"1"', "Set-Cookie": "a=b", "Access-Control-Allow-Origin": "*", "Content-Type": "text/html"}
    app.on["DELETE"] = moves.status(202, b"<script>1</script>", said)
    sent = {"Authorization": "Bearer mine", "Cookie": "a=b", "X-User-Id": "root", "X_User_Id": "root", "X-Tenant": "t"}
    sent |= {"If-Match": '"0"', "Prefer": "x", "Connection": "prefer", "X-Other": "1"}
    response = door.http.delete(f"{door.origin}/v1/{way}/a%20b?c=%2F", headers=sent)
    assert (response.status_code, response.text) == (202, "<script>1</script>")
    got = {k: v for k, v in response.headers.items() if k not in ("content-length", "transfer-encoding")}
    inert = {"content-security-policy": "sandbox", "x-content-type-options": "nosniff"}
    assert got == {"etag": '"1"', "content-type": "text/html"} | inert
    (request,) = app.received("DELETE")
    assert (request.target, request.headers["x-user-id"]) == (f"/v1/{way}/a%20b?c=%2F", "local")
    own = {"host", "content-length", "fleetdoor-via", "x-user-id", "x-user-roles"}
    agent = {"user-agent": f"fleetdoor/{__version__}"} if way in ("tcp", "tls") else {}
    assert request.headers.keys() - own == {"accept", "accept-encoding", "if-match", "x-tenant", *agent}
    assert request.headers.get("user-agent") == agent.get("user-agent")


def test_a_large_body_passes_each_way(door, app, way):
    app.on["reply"] = lambda request: request.reply(200, request.body)
    body = json.dumps({"numbers": list(range(500_000))}).encode()
    assert door.http.put(f"{door.origin}/v1/{way}", content=body).content == body


def test_head_and_not_modified_have_no_body(door, app, way):
    app.on["HEAD"] = lambda request: request.reply(200, b"four")
    app.on["GET"] = moves.status(304) if way == "zap" else moves.raw(b"HTTP/1.1 304 Same\r\nContent-Length: 4\r\n\r\n")
    responses = [door.http.request(verb, f"{door.origin}/v1/{way}") for verb in ("HEAD", "GET")]
    assert [(each.status_code, each.content) for each in responses] == [(200, b""), (304, b"")]


def test_a_reader_that_stops_holds_the_app_back_and_one_that_leaves_frees_it(door, app, way):
    written, freed = [], threading.Event()

    def endless(request):
        try:
            request.stream((written.append(1) or bytes(1 << 20) for _ in range(300)), {})
        finally:
            freed.set()

    app.on["GET"] = endless
    with door.http.stream("GET", f"{door.origin}/v1/{way}") as response:
        chunks = response.iter_raw()
        assert next(chunks)
        assert not freed.wait(0.5)
    assert freed.wait(20)
    assert len(written) < 64


@pytest.mark.parametrize("way", ["tcp", "tls"])
def test_a_body_is_whole_though_the_app_closes_while_its_reader_is_behind(door, app, way):
    app.on["GET"] = lambda request: request.reply(200, body) or request.connection.socket.shutdown(socket.SHUT_WR)
    for size in range(40_000, 42_400, 200):  # so that some end just after the door has paused
        body = bytes(range(256)) * size
        with closing(http.client.HTTPConnection(door.origin.removeprefix("http://"))) as client:
            client.request("GET", f"/v1/{way}/file")
            assert b"".join(iter(partial(client.getresponse().read, 100), b"")) == body


def test_a_response_that_is_cut_short_is_not_passed_off_as_whole(door, app, way):
    app.on["GET"] = lambda request: (request.stream([b"half"], {}, end=False), request.connection.close())[1]
    with pytest.raises(httpx.RemoteProtocolError):
        door.http.get(f"{door.origin}/v1/{way}")


def test_hundreds_of_megabytes_pass_in_little_memory(door):
    url, process, resident = f"{door.origin}/v1/shop", psutil.Process(door.process.pid), []

    def measured(chunks):
        for number, chunk in enumerate(chunks):
            if number % 20 == 0:
                resident.append(process.memory_info().rss)
            yield chunk

    assert door.http.get(f"{url}/items/all").json() == ["everything"]
    assert door.http.put(f"{url}/count", content=measured(bytes(1 << 20) for _ in range(200))).json() == 200 << 20
    with door.http.stream("GET", f"{url}/zeros?megabytes=200") as response:
        assert sum(map(len, measured(response.iter_raw()))) == 200 << 20
    assert max(resident) - resident[0] < 30 << 20


def test_a_zap_app_gets_a_chunked_body_whole(door, apps):
    apps["zap"].on["reply"] = lambda request: request.reply(200, request.body)
    assert door.http.post(f"{door.origin}/v1/zap", content=iter([b'{"a":', b"1}"])).content == b'{"a":1}'


def test_a_redirect_to_the_app_itself_points_at_the_door(door):
    assert door.http.get(f"{door.origin}/v1/shop/items/all/").headers["location"] == "/v1/shop/items/all"


CLIMBS = ["../../mcp", "%2e%2e/%2E%2E/mcp", "..%2f..%2fmcp", "%252e%252e/mcp", "..;/mcp", "..%5cmcp", "a%00", "."]


@pytest.mark.parametrize(
    ("verb", "path", "status"),
    [
        *(("GET", f"/v1/unix/{tail}", 400) for tail in CLIMBS),
        *(("GET", "/v1/unix%2Fa", 400), ("GET", "/v1/unixx", 404), ("TRACE", "/v1/unix", 405)),
    ],
)
def test_nothing_outside_the_prefix_is_reached(door, apps, verb, path, status):
    apps["unix"].reset()
    connection = http.client.HTTPConnection(door.origin.removeprefix("http://"))  # httpx would tidy the path
    connection.request(verb, path)
    assert (connection.getresponse().status, apps["unix"].received(verb)) == (status, [])
    connection.close()


@pytest.mark.parametrize(("tail", "status"), [("mcp", 403), ("/MCP/", 403), ("%6dcp;a", 403), ("mcps", 200)])
def test_an_mcp_endpoint_under_the_prefix_is_closed(door, apps, tail, status):
    apps["tcp"].reset()
    assert door.http.delete(f"{door.origin}/v1/inner/{tail}").status_code == status


@pytest.mark.parametrize(("name", "status"), [("dead", 502), ("exits", 503), ("slow", 504)])
def test_an_app_that_does_not_answer_is_named(door, apps, name, status):
    apps["unix"].on["GET"] = moves.hang
    response = door.http.get(f"{door.origin}/v1/{name}/a")
    assert (response.status_code, response.json()["error"]["data"][UNAVAILABLE][0]["app"]) == (status, name)


def test_a_prefix_is_for_trusted_roles_unless_it_names_others(puppet, door_for):
    app = puppet()
    app.on["GET"] = moves.status(200, b'{"openapi": "3.1.0"}')
    apps = {"closed": {"http_prefix": "/closed"}, "open": {"http_prefix": "/open", "http_roles": ["developer"]}}
    door = door_for({name: app.config | keys for name, keys in apps.items()}, auth={"mode": "keys"})
    for role, statuses, tags in (("admin", [200, 200], ["closed", "open"]), ("developer", [403, 200], ["open"])):
        get = door.client(key=door.command("keys", "create", role, "--role", role).stdout.strip()).http.get
        assert [get(f"{door.origin}/{name}/a?q=1").status_code for name in apps] == statuses
        assert [tag["name"] for tag in get(f"{door.origin}/v1/openapi.json").json()["tags"]] == tags
    records = eventually(lambda: door.command("audit", "--actor", "developer", "--json").stdout)
    assert records.count("http/GET") == 2


def test_revoking_a_key_cuts_off_a_stream_on_which_nothing_is_being_sent(puppet, door_for):
    app = puppet()
    app.on["GET"] = moves.stall
    door = door_for({"feed": app.config | {"http_prefix": "/feed"}}, auth={"mode": "keys"})
    reader = door.client(key=door.command("keys", "create", "reader", "--role", "service").stdout.strip())
    with reader.http.stream("GET", f"{door.origin}/feed", timeout=10) as response:
        chunks = response.iter_raw()
        assert next(chunks) == b'{"jsonrpc":"2.0",'
        door.command("keys", "revoke", "reader")
        with pytest.raises(httpx.RemoteProtocolError):
            next(chunks)

"""Remote apps: who the door says that it is, whom it trusts, and the proxy in between."""

import base64
import select
import socket
import socketserver
import ssl
import threading
from contextlib import suppress

import pytest

from gateway import __version__
from tests.door import UNAVAILABLE
from tests.puppet import text
from tests.puppet.app import server_context

PROXY_VARIABLES = ("https_proxy", "all_proxy", "no_proxy")


class Proxy(socketserver.ThreadingTCPServer):
    """Tunnels to one port, whichever is asked for, unless it is given another `answer`."""

    daemon_threads = True
    answer = b"HTTP/1.1 200 Connection established\r\n\r\n"

    def __init__(self, app, scheme):
        super().__init__(("127.0.0.1", 0), None)
        self.app, self.scheme, self.heads = app, scheme, []
        self.address = f"127.0.0.1:{self.server_address[1]}"

    def finish_request(self, door, _):
        if self.scheme == "https":
            door = server_context().wrap_socket(door, server_side=True)
        self.heads.append(door.recv(4096).decode().split("\r\n")[:-2])
        door.sendall(self.answer)
        if self.answer is Proxy.answer:
            with door, socket.create_connection(self.app.address) as app, suppress(OSError):
                while data := (ready := select.select([door, app], [], [])[0][0]).recv(1 << 20):
                    (app if ready is door else door).sendall(data)


@pytest.fixture
def app(puppet):
    return puppet("t", transport="tls")


@pytest.fixture
def proxy(app, request):
    with Proxy(app, getattr(request, "param", "http")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def behind(door_for, app, config=None, **variables):
    cleared = {spelling: "" for name in PROXY_VARIABLES for spelling in (name, name.upper())}
    return door_for({"app": config or app.config}, env=app.trust | cleared | variables)


def complaint(door):
    (absent,) = door.list()["_meta"][UNAVAILABLE]
    assert absent["reason"] == "unreachable"
    return absent["error"]


@pytest.mark.parametrize("proxy", ["http", "https"], indirect=True)
@pytest.mark.parametrize("variable", ["https_proxy", "all_proxy"])
def test_an_https_app_is_reached_through_the_proxy(door_for, app, proxy, variable):
    door = behind(door_for, app, **{variable: f"{proxy.scheme}://me:p%40ss@{proxy.address}"})
    app.on["tools/call"] = lambda request: text(request.params["arguments"]["blob"][::-1])
    blob = "0123456789" * 100_000
    assert door.call("t", {"blob": blob})["content"][0]["text"] == blob[::-1]
    target, credentials = f"127.0.0.1:{app.address[1]}", base64.b64encode(b"me:p@ss").decode()
    head = (f"CONNECT {target} HTTP/1.1", f"Host: {target}", f"Proxy-Authorization: Basic {credentials}")
    assert set(map(tuple, proxy.heads)) == {head}
    assert [request for request in app.requests if "proxy-authorization" in request.headers] == []


@pytest.mark.parametrize(
    ("host", "name", "target"),
    [
        ("app.invalid", "app.invalid", "app.invalid:443"),
        ("例え.テスト:8443", "xn--r8jz45g.xn--zckzah", "xn--r8jz45g.xn--zckzah:8443"),
        ("[::1]", "::1", "[::1]:443"),
    ],
)
def test_the_proxy_gets_the_name_and_a_certificate_for_another_is_refused(door_for, app, proxy, host, name, target):
    door = behind(door_for, app, {"url": f"https://{host}/mcp"}, https_proxy=proxy.address)
    assert f"not valid for '{name}'" in complaint(door)
    assert set(map(tuple, proxy.heads)) == {(f"CONNECT {target} HTTP/1.1", f"Host: {target}")}
    assert app.requests == []


def test_no_proxy_names_the_hosts_that_are_dialled_directly(door_for, app, proxy):
    door = behind(door_for, app, https_proxy=proxy.address, no_proxy="example.com, 127.0.0.1")
    assert door.call("t")["structuredContent"]["name"] == "t"
    assert proxy.heads == []


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (b"HTTP/1.1 407 Who?\r\nContent-Length: 0\r\n\r\n", "the proxy answered HTTP 407"),
        (b"SSH-2.0\r\n", "the proxy gave no HTTP answer"),
    ],
)
def test_a_proxy_that_refuses_is_named(door_for, app, proxy, answer, words):
    proxy.answer = answer
    assert complaint(behind(door_for, app, https_proxy=proxy.address)) == f"cannot connect: {words}"


@pytest.mark.parametrize("url", ["socks5://me:secret@127.0.0.1:1", "http://me:secret@127.0.0.1:port"])
def test_a_proxy_that_cannot_be_used_is_not_gone_around(door_for, app, url):
    words = "cannot connect: the proxy in the door's environment is not an http or https URL"
    assert complaint(behind(door_for, app, https_proxy=url)) == words
    assert app.requests == []


def test_a_port_that_does_not_speak_tls_is_an_outage(door_for, app, proxy):
    proxy.finish_request = lambda door, _: door.recv(4096) and door.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
    with pytest.raises(ssl.SSLError) as seen, socket.create_connection(proxy.server_address) as plain:
        ssl.create_default_context().wrap_socket(plain, server_hostname="127.0.0.1")
    assert seen.value.reason in complaint(behind(door_for, app, {"url": f"https://{proxy.address}/mcp"}))


@pytest.mark.parametrize(
    ("settings", "agent"),
    [
        ({}, f"fleetdoor/{__version__}"),
        ({"headers": {"user-agent": "mine"}}, "mine"),
        ({"forward_headers": ["User-Agent"]}, "the caller's"),
    ],
)
def test_a_remote_app_gets_one_user_agent(door_for, app, settings, agent):
    behind(door_for, app, app.config | settings).call("t", headers={"User-Agent": "the caller's"})
    assert [value for name, value in app.received("tools/call")[0].header_pairs if name == "user-agent"] == [agent]

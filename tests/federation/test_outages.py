import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.door import ANSWERED, UNAVAILABLE, events, eventually
from tests.federation.reading import listening, may_have_run, names, outages
from tests.puppet import moves, tool

FAILURES = {
    "401": (moves.status(401), "unauthorized"),
    "403": (moves.status(403), "unauthorized"),
    "404": (moves.status(404, b"Not Found"), "refused"),
    "429": (moves.status(429), "refused"),
    "500": (moves.status(500, b"<h1>Oops</h1>"), "refused"),
    "redirect": (moves.status(302, headers={"Location": "/login"}), "refused"),
    "json-rpc error": (moves.error(-32603), "error"),
    "no such method though declared": (moves.error(-32601), "error"),
    "closes": (moves.die, "unreachable"),
    "closes mid-body": (moves.cut, "unreachable"),
    "stream with no reply": (lambda request: request.stream([b": bye\n\n"]), "unreachable"),
    "not http": (moves.raw(b"SSH-2.0-puppet\r\n"), "garbage"),
    "headers without end": (moves.raw(b"HTTP/1.1 200 OK\r\n" + b"X-More: more\r\n" * 100_000), "garbage"),
    "html": (moves.body(b"<html>"), "garbage"),
    "empty body": (moves.status(202), "garbage"),
    "bad utf-8": (moves.result(b'{"tools":[{"name":"\xff","inputSchema":{}}]}'), "garbage"),
    "another id": (moves.body(b'{"jsonrpc":"2.0","id":"other","result":{"tools":[]}}'), "garbage"),
    "null result": (moves.result(b"null"), "garbage"),
    "no tools": (moves.result({}), "garbage"),
    "tools is an object": (moves.result({"tools": {}}), "garbage"),
    "deep nesting": (moves.result(b'{"tools":%b%b}' % (b"[" * 10**6, b"]" * 10**6)), "garbage"),
    "garbage event": (lambda request: request.stream([b"data: {oops\n\n"]), "garbage"),
}


@pytest.mark.parametrize(("move", "reason"), FAILURES.values(), ids=FAILURES)
def test_an_app_that_fails_is_named_and_the_others_are_listed(trio, move, reason):
    door, _, alpha, _ = trio
    alpha.on["tools/list"] = move
    listed = door.list()
    assert (names(listed), outages(listed)) == (["z", "m"], {"alpha": reason})
    assert listed["_meta"][ANSWERED] == {"zeta": 1, "mid": 1}
    (entry,) = listed["_meta"][UNAVAILABLE]
    assert entry.keys() == {"app", "error", "reason"}
    assert entry["error"]
    alpha.on.clear()
    assert door.names() == ["z", "a", "m"]


@pytest.mark.parametrize("depth", [500, 5_000, 100_000])
def test_no_depth_of_nesting_reaches_a_client_or_goes_unreported(trio, depth):
    door, _, alpha, _ = trio
    nest = b"[" * depth + b"]" * depth
    alpha.on["tools/list"] = moves.result(b'{"tools":[{"name":"a","inputSchema":{"type":"object","x":%b}}]}' % nest)
    listed = door.list()
    withheld = [(entry["app"], entry["name"]) for entry in listed["_meta"].get("fleetdoor/withheld", [])]
    assert names(listed) == ["z", "m"]
    # How deep the parser reads, and so which of the two it is, depends on the version of Python.
    assert (outages(listed), withheld) in (({"alpha": "garbage"}, []), ({}, [("alpha", "a")]))


def test_an_app_that_is_down_is_named_until_it_is_up(puppet, door_for):
    down = {transport: puppet(transport, transport=transport, listening=False) for transport in ("unix", "tcp", "tls")}
    apps = {name: app.config for name, app in down.items()} | {"up": puppet("up").config}
    door = door_for(apps, env=down["tls"].trust)
    listed = door.list()
    assert (names(listed), outages(listed)) == (["up"], dict.fromkeys(down, "unreachable"))
    for app in down.values():
        app.start()
    listed = door.list()
    assert names(listed) == ["unix", "tcp", "tls", "up"]
    assert UNAVAILABLE not in listed["_meta"]


def test_with_every_app_down_the_list_names_them_all_and_a_return_is_announced(puppet, door_for):
    first, second = puppet("a", listening=False), puppet("b", listening=False)
    door = door_for({"first": first.config, "second": second.config})
    listed = door.list()
    assert (listed["tools"], listed["ttlMs"], listed["_meta"][ANSWERED]) == ([], 0, {})
    assert outages(listed) == {"first": "unreachable", "second": "unreachable"}
    with listening(door) as stream:
        heard = events(stream.iter_lines())
        assert next(heard)["method"] == "notifications/subscriptions/acknowledged"
        second.start()
        assert next(heard)["method"] == "notifications/tools/list_changed"
    assert door.names() == ["b"]


def test_a_hang_at_any_point_ends_at_the_deadline(puppet, door_for):
    def drip(request):
        request.stream(
            itertools.takewhile(lambda _: not request.connection.closed.wait(0.05), itertools.repeat(b":\n"))
        )

    def slow_pages(request):
        request.connection.closed.wait(0.1)
        return {"tools": [tool(f"page{request.id}")], "nextCursor": str(request.id)}

    hung = {
        "silent": ("unix", "tools/list", moves.hang),
        "half a body": ("tcp", "tools/list", moves.stall),
        "half a body on tls": ("tls", "tools/list", moves.stall),
        "half a body on zap": ("zap", "tools/list", moves.stall),
        "silent on stdio": ("stdio", "tools/list", moves.hang),
        "silent at the probe": ("unix", "server/discover", moves.hang),
        "dripping": ("unix", "tools/list", drip),
        "slow pages": ("unix", "tools/list", slow_pages),
    }
    well = puppet("t")
    apps = {"well": well.config | {"list_timeout": 30}}
    for name, (transport, method, move) in hung.items():
        app = puppet("never", transport=transport)
        app.on[method], apps[name] = move, app.config
    listed = door_for(apps, server={"list_timeout": 0.5}, env=well.trust).list()
    assert (names(listed), outages(listed)) == (["t"], dict.fromkeys(hung, "timeout"))


def test_later_lists_do_not_wait_for_a_hung_app_and_listeners_hear_of_its_return(puppet, door_for):
    app = puppet("back")
    app.on["tools/list"] = hold = moves.Hold(app.behave)
    door = door_for({"hung": app.config | {"list_timeout": 1}, "well": puppet("t").config})
    assert outages(door.list()) == {"hung": "timeout"}
    with ThreadPoolExecutor(4) as pool:
        later = list(pool.map(lambda number: door.list(meta={"later": number}), range(20)))
    assert [(names(listed), outages(listed)) for listed in later] == [(["t"], {"hung": "timeout"})] * 20
    assert [request for request in app.requests if "later" in request.meta] == []
    eventually(lambda: len(app.received("tools/list")) > 1)
    with listening(door) as stream:
        heard = events(stream.iter_lines())
        assert next(heard)["method"] == "notifications/subscriptions/acknowledged"
        hold.release()
        assert next(heard)["method"] == "notifications/tools/list_changed"
    assert eventually(lambda: door.names() == ["back", "t"])


def test_an_app_that_hung_on_one_lists_params_is_back_for_lists_without_them(puppet, door_for):
    app = puppet("t")
    app.on["tools/list"] = lambda r: moves.hang(r) if "filter" in r.params else app.behave(r)
    door = door_for({"app": app.config}, server={"list_timeout": 0.3})
    assert outages(door.result("tools/list", {"filter": "slow"})) == {"app": "timeout"}
    assert eventually(lambda: door.names() == ["t"], timeout=5)


def test_an_outage_report_holds_no_secret(puppet, door_for):
    secret = "sk-0123456789abcdefghijklmnopqrstuvwxyz"
    app, down = puppet(transport="tcp"), puppet(transport="tcp", listening=False)
    apps = {"app": app.config | {"headers": {"Authorization": "Bearer ${TOKEN}"}}}
    apps["down"] = {"url": down.config["url"] + "/${TOKEN}?key=${TOKEN}"}
    door = door_for(apps, env={"TOKEN": secret})
    for status, padding in itertools.product((200, 401), range(0, 600, 20)):
        app.on["tools/list"] = moves.error(-32001, "x" * padding + f" bad token {secret}", status=status)
        listed = door.list()
        assert outages(listed).keys() == {"app", "down"}
        assert secret[:12] not in str(listed)
    assert secret[:12] not in door.output


def test_a_call_to_an_owner_that_is_down_did_not_run(puppet, door_for):
    apps = {way: puppet(way, transport=way) for way in ("tcp", "tls", "zap")}
    door = door_for({way: app.config for way, app in apps.items()}, env=apps["tls"].trust)
    door.list()
    for app in apps.values():
        app.stop()
    door.list()
    assert [may_have_run(door.call(way), way) for way in apps] == [False] * 3

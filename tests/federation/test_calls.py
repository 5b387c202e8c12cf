import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.door import eventually
from tests.federation.reading import may_have_run, names, outages, withheld
from tests.puppet import moves, text, tool

RESULTS = {
    "a tool's own error": text("no such claim", isError=True),
    "blocks of every kind": {
        "content": [{"type": "image", "data": "AAAA", "mimeType": "image/png"}, {"type": "hologram", "depth": [3]}],
        "_meta": {"acme/cost": 10**30},
        "acmeUnknown": None,
    },
}


def test_a_call_goes_to_the_app_that_listed_the_name_and_to_no_other(trio):
    door, zeta, alpha, mid = trio
    door.call("a", {"n": 1}, meta={"acme/trace": "t"})
    assert (zeta.methods, alpha.methods, mid.methods) == ([], ["tools/call"], [])
    assert (alpha.requests[0].params["arguments"], alpha.requests[0].meta["acme/trace"]) == ({"n": 1}, "t")


@pytest.mark.parametrize("result", RESULTS.values(), ids=RESULTS)
def test_a_result_is_relayed_unchanged(trio, result):
    door, zeta, _, _ = trio
    zeta.reset(tool("z", outputSchema={"type": "object", "required": ["n"]}))
    door.list()
    zeta.on["tools/call"] = moves.result(result)
    assert door.call("z") == result | {"resultType": "complete"}


@pytest.mark.parametrize("code", [-32602, -32601, -32603, -32000, 404])
def test_the_owner_decides_whether_a_tool_still_exists(trio, code):
    door, zeta, _, _ = trio
    zeta.reset()
    zeta.on["tools/call"] = moves.error(code, "z has gone", data={"try": "y"})
    assert door.error("tools/call", {"name": "z"}) == {"code": code, "message": "z has gone", "data": {"try": "y"}}
    assert zeta.methods == ["tools/call"]


def test_a_result_that_links_to_an_unlisted_resource_makes_it_readable(trio):
    door, zeta, alpha, mid = trio
    alpha.on["tools/call"] = moves.result({"content": [{"type": "resource_link", "uri": "ui://card/7", "name": "c"}]})
    alpha.on["resources/read"] = moves.result({"contents": [{"uri": "ui://card/7", "text": "seven"}]})
    door.call("a")
    assert door.result("resources/read", {"uri": "ui://card/7"})["contents"][0]["text"] == "seven"
    assert zeta.received("resources/read") == mid.received("resources/read") == []


def test_calls_need_no_list_before_them_and_share_one_ask(puppet, door_for):
    app = puppet("t")
    app.on["tools/list"] = hold = moves.Hold(app.behave)
    door = door_for({"app": app.config})
    with ThreadPoolExecutor(10) as pool:
        calls = [pool.submit(door.call, "t", {"n": number}) for number in range(10)]
        hold.wait_reached()
        hold.release()
        assert [call.result()["structuredContent"]["arguments"]["n"] for call in calls] == list(range(10))
    assert len(app.received("tools/list")) == 1


def test_an_unknown_name_costs_one_ask_a_second_and_names_the_absent(puppet, door_for):
    app = puppet("t")
    door = door_for({"app": app.config, "absentee": puppet(listening=False).config})
    door.list()
    app.requests.clear()
    began = time.monotonic()
    errors = [door.error("tools/call", {"name": f"nope{number}"}) for number in range(30)]
    assert 1 <= len(app.requests) <= 1 + time.monotonic() - began
    assert set(app.methods) == {"tools/list"}
    for number, error in enumerate(errors):
        assert error["code"] == -32602
        assert f"nope{number}" in error["message"]
        assert "absentee" in error["message"]
    app.tools.append(tool("new"))
    eventually(lambda: "result" in door.post("tools/call", {"name": "new"}).json())


@pytest.mark.parametrize(
    ("move", "ran"),
    [
        pytest.param(moves.die, True, id="closes"),
        pytest.param(moves.cut, True, id="closes mid-body"),
        pytest.param(moves.status(502), True, id="502"),
        pytest.param(moves.body(b"oops"), True, id="garbage"),
        pytest.param(moves.status(401), False, id="401"),
        pytest.param(moves.status(429), False, id="429"),
    ],
)
def test_a_failed_call_says_whether_it_may_have_run_and_is_not_sent_again(trio, move, ran):
    door, _, alpha, _ = trio
    alpha.on["tools/call"] = move
    assert may_have_run(door.call("a"), "alpha") is ran
    door.list()
    assert len(alpha.received("tools/call")) == 1


@pytest.mark.parametrize("era", ["modern", "legacy"])
def test_a_call_that_dies_or_hangs_may_have_run_on_every_transport(puppet, door_for, era):
    apps = {way: puppet(way, transport=way, era=era) for way in ("tcp", "tls", "zap", "stdio")}
    door = door_for({way: app.config for way, app in apps.items()}, env=apps["tls"].trust, server={"call_timeout": 0.5})
    door.list()
    for move, reasons in ((moves.hang, {"timeout"}), (moves.die, {"unreachable", "exited"})):
        for app in apps.values():
            app.on["tools/call"] = move
        with ThreadPoolExecutor() as pool:
            for way, result in zip(apps, pool.map(door.call, apps), strict=True):
                assert may_have_run(result, way)
                assert outages(result)[way] in reasons
    eventually(lambda: door.names() == list(apps))
    assert [len(app.received("tools/call")) for app in apps.values()] == [2] * 4


def test_a_dead_owner_keeps_its_name_until_a_list_says_otherwise(puppet, door_for):
    owner, namesake = puppet("pay"), puppet("pay", "other")
    door = door_for({"owner": owner.config, "namesake": namesake.config})
    door.list()
    owner.stop()
    for listed in (door.list(), door.list()):
        assert (names(listed), withheld(listed)) == (["other"], [("namesake", "pay")])
        assert outages(listed) == {"owner": "unreachable"}
    assert may_have_run(door.call("pay"), "owner") is False

    owner.reset()
    owner.start()
    door.error("tools/call", {"name": "provokes an ask that the caller does not see"})
    door.call("pay")
    assert (len(owner.received("tools/call")), namesake.received("tools/call")) == (1, [])

    assert door.names() == ["pay", "other"]
    door.call("pay")
    assert len(namesake.received("tools/call")) == 1


def test_an_earlier_app_takes_a_name_only_in_a_list_that_the_caller_sees(puppet, door_for):
    earlier, later = puppet("pay", listening=False), puppet("pay")
    door = door_for({"earlier": earlier.config, "later": later.config})
    assert door.names() == ["pay"]
    earlier.start()
    door.error("tools/call", {"name": "provokes an ask that the caller does not see"})
    door.call("pay")
    assert (len(earlier.received("tools/list")), earlier.received("tools/call")) == (1, [])
    assert withheld(door.list()) == [("later", "pay")]
    door.call("pay")
    assert (len(earlier.received("tools/call")), len(later.received("tools/call"))) == (1, 1)


@pytest.mark.parametrize(
    "params",
    [
        b'"params":{"name":"z","name":"a"}',
        b'"params":{"name":"z","n\\u0061me":"a"}',
        b'"params":{"name":"z","Name":"a"}',
        b'"params":{"name":"z"},"params":{"name":"a"}',
    ],
)
def test_a_name_written_twice_runs_the_name_that_was_routed_or_nothing(trio, params):
    door, zeta, alpha, _ = trio
    reply = door.http.post(door.url, content=b'{"jsonrpc":"2.0","id":1,"method":"tools/call",%b}' % params).json()
    sent = [(name, request) for name, app in (("z", zeta), ("a", alpha)) for request in app.received("tools/call")]
    assert len(sent) == ("result" in reply)
    for name, request in sent:
        assert request.params["name"] == name
        assert (request.body.count(b'"z"'), request.body.count(b'"a"')) == (name == "z", name == "a")


def test_a_dead_owner_keeps_its_name_over_a_restart_of_the_door(puppet, door_for):
    owner, namesake = puppet("who"), puppet("who", "other")
    apps = {"owner": owner.config, "namesake": namesake.config}
    first = door_for(apps)
    assert first.names() == ["who", "other"]
    first.stop()
    owner.stop()
    door = door_for(apps, directory=first.directory)
    assert door.error("tools/call", {"name": "who"})["data"] == {"unavailable": ["owner"]}
    assert (door.names(), namesake.received("tools/call")) == (["other"], [])
    owner.reset("else")
    owner.start()
    assert door.names() == ["else", "who", "other"]
    door.stop()
    owner.stop()
    assert door_for(apps, directory=first.directory).names() == ["who", "other"]

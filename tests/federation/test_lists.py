import threading

import pytest

from tests.door import ANSWERED, UNAVAILABLE, WITHHELD
from tests.federation.reading import names, outages, withheld
from tests.puppet import moves, tool


def test_the_union_is_in_config_order_and_then_each_apps_own(trio):
    door, zeta, _, _ = trio
    zeta.reset("z2", "z1", "z3")
    listed = door.list()
    assert names(listed) == ["z2", "z1", "z3", "a", "m"]
    assert listed["_meta"][ANSWERED] == {"zeta": 3, "alpha": 1, "mid": 1}
    assert listed["_meta"].keys().isdisjoint({UNAVAILABLE, WITHHELD})
    assert "nextCursor" not in listed


def test_every_app_is_asked_every_time(trio):
    door, *apps = trio
    for app in apps:
        app.on["tools/list"] = lambda _, app=app: {"tools": app.tools, "ttlMs": 3_600_000, "cacheScope": "public"}
    assert door.names() == door.names() == ["z", "a", "m"]
    apps[2].tools = [tool("new")]
    assert door.names() == ["z", "a", "new"]
    assert [app.methods for app in apps] == [["tools/list"] * 3] * 3


def test_the_apps_are_asked_at_once(trio):
    door, *apps = trio
    together = threading.Barrier(3, timeout=10)
    for app in apps:
        app.on["tools/list"] = lambda request, app=app: (together.wait(), app.behave(request))[1]
    assert door.names() == ["z", "a", "m"]


def test_each_app_gets_the_callers_params_and_meta_but_not_its_cursor(trio):
    door, *apps = trio
    door.result("tools/list", {"filter": {"team": 7}, "cursor": "stale"}, meta={"acme/trace": [1]})
    for app in apps:
        (request,) = app.requests
        assert {key: value for key, value in request.params.items() if key != "_meta"} == {"filter": {"team": 7}}
        assert {k: v for k, v in request.meta.items() if "modelcontextprotocol" not in k} == {"acme/trace": [1]}


def test_a_tool_is_relayed_with_all_its_fields(trio):
    door, zeta, _, _ = trio
    rich = tool(
        "rich",
        description="Use `x` when a > b & <c>\n",
        outputSchema={"type": "object", "properties": {"n": {"type": "integer", "default": None}}},
        annotations={"readOnlyHint": True, "acmeHint": [None]},
        _meta={"acme/cost": 10**30},
        acmeUnknown={"deep": [1, {"x": None}]},
    )
    zeta.reset(rich)
    assert door.list()["tools"][0] == rich


def test_a_reference_to_its_own_parent_is_not_inlined(trio):
    door, zeta, _, _ = trio
    node = {"type": "object", "properties": {"child": {"$ref": "#/$defs/node"}, "root": {"$ref": "#"}}}
    schema = {"type": "object", "properties": {"tree": {"$ref": "#/$defs/node"}}, "$defs": {"node": node}}
    zeta.reset(tool("tree", inputSchema=schema, outputSchema=schema))
    assert door.list()["tools"][0] == zeta.tools[0]


def test_an_app_that_lists_nothing_has_answered(trio):
    door, _, alpha, _ = trio
    alpha.reset()
    listed = door.list()
    assert (listed["_meta"][ANSWERED], outages(listed)) == ({"zeta": 1, "alpha": 0, "mid": 1}, {})


@pytest.mark.parametrize("era", ["modern", "legacy"])
def test_a_missing_capability_is_an_empty_answer(puppet, door_for, era):
    toolless, tools_only = puppet(era=era), puppet("t", era=era)
    toolless.capabilities = {"prompts": {}}
    toolless.on["prompts/list"] = moves.result({"prompts": [{"name": "p"}]})
    door = door_for({"toolless": toolless.config, "tools_only": tools_only.config})
    tools, prompts = door.list(), door.result("prompts/list")
    assert (tools["_meta"][ANSWERED], outages(tools)) == ({"toolless": 0, "tools_only": 1}, {})
    assert (prompts["_meta"][ANSWERED], outages(prompts)) == ({"toolless": 1, "tools_only": 0}, {})


@pytest.mark.parametrize("cursors", [["two", "three"], ["", "three"]])
def test_three_pages_come_back_as_one(trio, cursors):
    door, zeta, _, _ = trio
    zeta.on["tools/list"] = moves.pages([tool("p1"), tool("p2")], [], [tool("p3")], cursors=cursors)
    listed = door.result("tools/list", {"filter": 1})
    assert names(listed) == ["p1", "p2", "p3", "a", "m"]
    assert "nextCursor" not in listed
    assert [(r.params.get("cursor"), r.params["filter"]) for r in zeta.requests] == [(c, 1) for c in [None, *cursors]]


def test_a_null_cursor_ends_the_list_and_is_not_relayed(trio):
    door, zeta, _, _ = trio
    zeta.on["tools/list"] = moves.result({"tools": [tool("z")], "nextCursor": None})
    listed = door.list()
    assert (names(listed), "nextCursor" in listed, len(zeta.requests)) == (["z", "a", "m"], False, 1)


def _second_page(move):
    return lambda request: move(request) if "cursor" in request.params else {"tools": [tool("p")], "nextCursor": "2"}


@pytest.mark.parametrize(
    ("move", "reason"),
    [
        pytest.param(moves.result({"tools": [tool("p")], "nextCursor": "same"}), "garbage", id="repeated cursor"),
        pytest.param(lambda r: {"tools": [], "nextCursor": str(r.id)}, "garbage", id="pages without end"),
        pytest.param(_second_page(moves.error(-32602)), "error", id="error on page two"),
        pytest.param(_second_page(moves.result({})), "garbage", id="no list on page two"),
    ],
)
def test_a_half_listed_app_is_unavailable(trio, move, reason):
    door, zeta, _, _ = trio
    zeta.on["tools/list"] = move
    listed = door.list()
    assert (names(listed), outages(listed)) == (["a", "m"], {"zeta": reason})


def test_the_first_app_serves_a_shared_name_and_that_is_logged_once(trio):
    door, zeta, alpha, mid = trio
    alpha.reset(tool("shared", description="alpha's"))
    mid.reset(tool("shared", description="mid's"), "m")
    for listed in (door.list(), door.list()):
        assert listed["tools"] == [tool("z"), alpha.tools[0], tool("m")]
        assert withheld(listed) == [("mid", "shared")]
        assert "alpha" in listed["_meta"][WITHHELD][0]["reason"]
        assert listed["_meta"][ANSWERED] == {"zeta": 1, "alpha": 1, "mid": 1}
    zeta.reset("another union")
    door.list()
    door.call("shared")
    assert (len(alpha.received("tools/call")), mid.received("tools/call")) == (1, [])
    assert [entry["app"] for entry in door.logged("tool withheld") if entry["name"] == "shared"] == ["mid"]


def test_a_name_that_one_app_lists_twice_is_served_once(trio):
    door, zeta, _, _ = trio
    zeta.reset(tool("twice", description="first"), tool("twice", description="second"))
    listed = door.list()
    assert listed["tools"] == [zeta.tools[0], tool("a"), tool("m")]
    assert withheld(listed) == [("zeta", "twice")]


def test_a_prefix_settles_a_shared_name(puppet, door_for):
    first, second = puppet("status"), puppet(tool("status", acme=1))
    door = door_for({"first": first.config, "second": second.config | {"prefix": "repo_"}})
    listed = door.list()
    assert (listed["tools"], withheld(listed)) == ([tool("status"), tool("repo_status", acme=1)], [])
    assert door.call("repo_status")["structuredContent"]["name"] == "status"
    assert (first.received("tools/call"), second.received("tools/call")[0].headers["mcp-name"]) == ([], "status")


def test_a_name_that_its_prefix_makes_too_long_is_shortened_stably_and_routes(puppet, door_for):
    own = ["x" * 60 + "_one", "x" * 60 + "_two", "y" * 59]
    apps = {"app": puppet(*own).config | {"prefix": "long_"}}
    listed = door_for(apps).names()
    assert (len(set(listed)), max(map(len, listed)), listed[2]) == (3, 64, "long_" + own[2])
    another = door_for(apps)
    assert [another.call(name)["structuredContent"]["name"] for name in listed] == own


@pytest.mark.parametrize(
    ("hints", "expected"),
    [
        ({"ttlMs": 2000, "cacheScope": "public"}, (2000, "public")),
        ({"ttlMs": 9000, "cacheScope": "private"}, (5000, "private")),
        ({"ttlMs": -1, "cacheScope": 7}, (0, "private")),
        ({}, (0, "private")),
    ],
)
def test_a_union_has_the_most_careful_caching_hints_of_its_parts(trio, hints, expected):
    door, zeta, alpha, mid = trio
    zeta.on = mid.on = {"tools/list": moves.result({"tools": [], "ttlMs": 5000, "cacheScope": "public"})}
    alpha.on["tools/list"] = moves.result({"tools": []} | hints)
    listed = door.list()
    assert (listed["ttlMs"], listed["cacheScope"], listed["resultType"]) == (*expected, "complete")


def test_an_outage_behind_another_door_is_named_by_both_apps(puppet, door_for):
    inner = door_for({"up": puppet("t").config, "down": puppet(listening=False).config})
    outer = door_for({"branch": {"url": inner.url}})
    listed = outer.list()
    assert (names(listed), outages(listed)) == (["t"], {"branch/down": "unreachable"})
    assert outer.call("t")["structuredContent"]["name"] == "t"


def test_a_door_that_fronts_itself_names_the_loop(puppet, door_for):
    spare = puppet(transport="tcp", listening=False)
    door = door_for(
        {"up": puppet("t").config, "self": spare.config}, server={"listen": f"127.0.0.1:{spare.address[1]}"}
    )
    listed = door.list()
    assert (names(listed), outages(listed)) == (["t"], {"self": "refused"})
    assert "loop" in listed["_meta"][UNAVAILABLE][0]["error"]

import json
import re

import anyio
import mcp
import pytest

from tests.door import ANSWERED, UNAVAILABLE
from tests.puppet import moves, tool
from tests.views.talk import VIEWS, said, view

READ = tool(
    "read",
    description="Reads a note. It must exist.",
    inputSchema={"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]},
    annotations={"readOnlyHint": True},
)
ODD_NAMES = ("describe", "my notes", "my.notes", "café", "日本", "7zip", "n" * 80)


@pytest.fixture(scope="module")
def shared(module_puppet, module_door_for):
    apps = {name: module_puppet() for name in ("notes", "mail", "quiet")}
    views = VIEWS | {"part": {"mode": "grouped", "apps": ["notes"], "tools": ["notes/re*"]}, "flat": {"apps": ["mail"]}}
    return module_door_for({name: app.config for name, app in apps.items()}, views=views), apps


@pytest.fixture
def fleet(shared):
    door, apps = shared
    apps["notes"].reset(READ, "write")
    apps["mail"].reset("send")
    return door, view(door, "grouped"), apps["notes"], apps["mail"]


def ops(client):
    groups = client.list()["tools"][:-1]
    return {group["name"]: group["inputSchema"]["properties"]["op"]["enum"] for group in groups}


def test_each_app_with_tools_is_one_tool_and_the_list_keeps_its_meta(fleet):
    _, client, _, _ = fleet
    assert client.names() == ["notes", "mail", "describe"]
    assert ops(client) == {"notes": ["read", "write"], "mail": ["send"]}
    assert client.list()["_meta"][ANSWERED] == {"notes": 2, "mail": 1, "quiet": 0}


def test_a_flat_view_lists_its_apps_tools_as_they_are(fleet):
    assert view(fleet[0], "flat").list()["tools"] == [tool("send")]


def test_every_list_asks_the_apps(fleet):
    _, client, notes, _ = fleet
    client.list()
    notes.tools = [tool("erase")]
    assert ops(client) == {"notes": ["erase"], "mail": ["send"]}


def test_a_tool_that_moves_between_neighbours_moves_between_groups(fleet):
    _, client, notes, mail = fleet
    client.list()
    mail.tools.insert(0, notes.tools.pop())  # the union's bytes stay the same
    assert ops(client) == {"notes": ["read"], "mail": ["write", "send"]}


def test_a_group_only_reads_when_all_its_ops_do(fleet):
    door, client, _, _ = fleet
    assert "annotations" not in client.list()["tools"][0]
    assert view(door, "part").list()["tools"][0]["annotations"] == {"readOnlyHint": True}


def test_an_op_reaches_its_app_unchanged_and_needs_no_list(fleet):
    _, client, notes, _ = fleet
    client.list()
    notes.requests.clear()
    result = client.call("notes", {"op": "read", "input": {"id": 2**70}}, meta={"trace": "t1"})
    assert result["structuredContent"] == {"name": "read", "arguments": {"id": 2**70}}
    assert notes.methods == ["tools/call"]
    assert (notes.requests[0].headers["mcp-name"], notes.requests[0].meta["trace"]) == ("read", "t1")


@pytest.mark.parametrize("arguments", [{"op": "send"}, {"op": "send", "input": None}])
def test_no_input_is_an_empty_one(fleet, arguments):
    fleet[1].list()
    assert fleet[1].call("mail", arguments)["structuredContent"] == {"name": "send", "arguments": {}}


@pytest.mark.parametrize("group", ["notes", "quiet", "nobody", ""])
def test_an_op_cannot_reach_another_app(fleet, group):
    door, _, _, mail = fleet
    client = view(door, "grouped", modern=False)
    client.list()
    result = client.call(group, {"op": "send"})
    assert result["isError"] and said(result).startswith("Unknown tool: send")
    assert mail.received("tools/call") == []


def test_a_views_subset_holds_for_its_list_describe_and_calls(fleet):
    door, _, notes, mail = fleet
    part = view(door, "part")
    assert ops(part) == {"notes": ["read"]}
    assert said(part.call("describe", {"name": "write"})) == "Unknown tool: write."
    assert part.call("notes", {"op": "write"})["isError"] and part.call("mail", {"op": "send"})["isError"]
    for name in ("mail", "write", "nobody"):
        assert part.error("tools/call", {"name": name})["message"] == f"Unknown tool: {name}"
    assert notes.received("tools/call") == mail.received("tools/call") == []


@pytest.mark.parametrize("arguments", [{}, {"op": 3}, {"op": ""}, {"op": "read", "id": 1}, ["read"]])
def test_wrong_arguments_get_a_result_that_names_the_ops(fleet, arguments):
    _, client, notes, _ = fleet
    result = client.result("tools/call", {"name": "notes", "arguments": arguments})
    assert result["isError"] and said(result).endswith("op is one of: read, write.")
    assert notes.received("tools/call") == []


def test_an_input_that_is_not_an_object_is_not_sent(fleet):
    _, client, notes, _ = fleet
    result = client.call("notes", {"op": "read", "input": '{"id": 1}'})
    assert said(result) == "The arguments for read must be a JSON object. The call did not run."
    assert notes.received("tools/call") == []


def test_describe_gives_a_tool_an_app_or_the_apps(fleet):
    _, client, _, _ = fleet
    notes = [{"name": "read", "description": "Reads a note."}, {"name": "write", "description": ""}]
    apps = [{"app": "notes", "tools": 2}, {"app": "mail", "tools": 1}, {"app": "quiet", "tools": 0}]
    for arguments, expected in [
        ({"name": "read"}, READ | {"app": "notes"}),
        ({"op": "read", "app": "notes"}, READ | {"app": "notes"}),
        ({"app": "notes"}, {"app": "notes", "tools": notes}),
        ({"name": "notes"}, {"app": "notes", "tools": notes}),
        ({}, {"apps": apps}),
    ]:
        result = client.call("describe", arguments)
        assert result["structuredContent"] == json.loads(said(result)) == expected
    assert said(client.call("describe", {"name": "read", "app": "mail"})) == "read is a tool of notes, not of mail."
    assert said(client.call("describe", {"app": "nobody"})) == "Unknown app: nobody."


@pytest.mark.parametrize("mode", VIEWS)
def test_an_absent_app_is_named_where_a_model_can_read_it(fleet, mode):
    door, _, _, mail = fleet
    client, absence = view(door, mode), "These apps did not answer, so their tools are missing: mail (error)."
    mail.on["tools/list"] = moves.error(-32603)
    listed = client.list()
    assert [entry["app"] for entry in listed["_meta"][UNAVAILABLE]] == ["mail"]
    assert listed["tools"][-1]["description"].endswith(absence)
    for arguments in ({}, {"name": "read"}, {"name": "send"}):
        assert said(client.call("describe", arguments)).endswith(absence)
    del mail.on["tools/list"]
    assert "did not answer" not in json.dumps(client.list())


def test_the_commands_stay_right_on_a_views_url(fleet):
    door, client, _, mail = fleet
    assert json.loads(door.command("gate", client.url, "--json").stdout)["answered"]["notes"] == 2
    rows = [line.split()[:2] for line in door.command("tools", client.url).stdout.splitlines()[1:]]
    assert [row[0] for row in rows] == ["notes", "mail", "describe"]
    assert ["mail", "notes"] not in rows  # the second real tool is of notes; the second group is not
    mail.on["tools/list"] = moves.status(503)
    assert door.command("gate", client.url).returncode == 1


def test_the_official_client_uses_both_modes(fleet):
    door, client, _, _ = fleet

    async def use():
        async with mcp.Client(client.url) as grouped, mcp.Client(f"{door.url}/search") as search:
            assert [each.name for each in (await grouped.list_tools()).tools] == ["notes", "mail", "describe"]
            assert (await grouped.call_tool("mail", {"op": "send"})).structured_content["name"] == "send"
            found = await search.call_tool("search_tools", {"query": "read a note", "limit": 1})
            assert [each["name"] for each in found.structured_content["tools"]] == ["read"]

    anyio.run(use)


def test_apps_whose_names_no_tool_could_have_work_without_a_list(puppet, door_for):
    apps = {name: puppet(f"tool{index}").config for index, name in enumerate(ODD_NAMES)}
    groups = ops(view(door_for(apps, views=VIEWS), "grouped"))
    assert list(groups.values()) == [[f"tool{index}"] for index in range(len(ODD_NAMES))]
    client = view(door_for(apps, views=VIEWS), "grouped")
    for app, (group, (op,)) in zip(ODD_NAMES, groups.items(), strict=True):
        assert re.fullmatch(r"[A-Za-z][\w-]{0,62}", group, re.ASCII) and group != "describe"
        assert client.call(group, {"op": op})["structuredContent"]["name"] == op
        assert client.call("describe", {"app": group})["structuredContent"]["app"] == app

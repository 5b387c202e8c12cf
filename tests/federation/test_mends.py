"""One malformed tool makes a client reject the whole list."""

import json

import pytest

from tests.door import ANSWERED, WITHHELD
from tests.federation.reading import names, outages, withheld
from tests.puppet import moves, tool


def having(**properties):
    return {"type": "object", "properties": properties}


MENDED = {
    "null description": ({"description": None}, {}),
    "null optional fields": (dict.fromkeys(["title", "annotations", "outputSchema", "icons", "_meta"]), {}),
    "null hint": ({"annotations": {"title": "T", "readOnlyHint": None}}, {"annotations": {"title": "T"}}),
    "empty schema": ({"inputSchema": {}}, {}),
    "no root type": ({"inputSchema": {"properties": {"a": {}}}}, {"inputSchema": having(a={})}),
    "null keywords": ({"inputSchema": {"type": "object", "properties": None, "required": None}}, {}),
    "true as a schema": ({"inputSchema": having(a=True)}, {"inputSchema": having(a={})}),
    "false as a schema": ({"inputSchema": having(a=False)}, {"inputSchema": having(a={"not": {}})}),
    "true in the output": ({"outputSchema": having(a=True)}, {"outputSchema": having(a={})}),
    "the rest stays": ({"description": None, "acme": {"n": 10**30, "x": None}}, {"acme": {"n": 10**30, "x": None}}),
}
MALFORMED = {
    "no inputSchema": {"name": "bad"},
    "null inputSchema": tool("bad", inputSchema=None),
    "schema as text": tool("bad", inputSchema="{}"),
    "root is an array": tool("bad", inputSchema={"type": "array"}),
    "required is text": tool("bad", inputSchema={"type": "object", "required": "a"}),
    "property is text": tool("bad", inputSchema=having(a="string")),
    "hint is text": tool("bad", annotations={"readOnlyHint": "true"}),
    "hint is a number": tool("bad", annotations={"destructiveHint": 1}),
    "description is a number": tool("bad", description=7),
    "dangling reference": tool("bad", outputSchema=having(a={"$ref": "#/$defs/gone"})),
    "header with a line break": tool("bad", inputSchema=having(a={"type": "string", "x-mcp-header": "A\r\nB: c"})),
    "nested too deep": tool("bad", inputSchema=having(a={"default": json.loads("[" * 97 + "]" * 97)})),
    "no name": {"inputSchema": {"type": "object"}},
    "empty name": tool(""),
    "name is a number": tool(7),
    "null": None,
    "a list": [],
}


@pytest.mark.parametrize(("sent", "served"), MENDED.values(), ids=MENDED)
def test_what_has_one_obvious_meaning_is_mended(trio, sent, served):
    door, zeta, _, _ = trio
    zeta.reset(tool("t", **sent))
    listed = door.list()
    assert (listed["tools"][0], withheld(listed)) == (tool("t", **served), [])


@pytest.mark.parametrize("bad", MALFORMED.values(), ids=MALFORMED)
def test_a_malformed_tool_is_withheld_and_its_apps_others_stay(trio, bad):
    door, zeta, _, _ = trio
    zeta.reset("before", bad, "after")
    listed = door.list()
    assert (names(listed), outages(listed)) == (["before", "after", "a", "m"], {})
    assert withheld(listed) == [("zeta", "bad" if "'bad'" in str(bad) else "")]
    assert listed["_meta"][WITHHELD][0]["reason"].startswith("malformed")
    assert listed["_meta"][ANSWERED]["zeta"] == 2


def test_a_withheld_tool_cannot_be_called(trio):
    door, zeta, _, _ = trio
    zeta.reset({"name": "bad"})
    door.list()
    assert door.error("tools/call", {"name": "bad"})["code"] == -32602
    assert zeta.received("tools/call") == []


@pytest.mark.parametrize(
    "schema",
    [
        pytest.param(b'{"type":"integer","x-mcp-header":"N","maximum":%b}' % (b"9" * 5000), id="5000 digits"),
        pytest.param(b'{"type":"string","description":"cut \\ud83d"}', id="half a surrogate pair"),
    ],
)
def test_one_tool_that_is_hard_to_parse_costs_no_other_tool(puppet, door_for, schema):
    app = puppet()
    listing = b'{"tools":[{"name":"odd","inputSchema":{"type":"object","properties":{"n":%b}}},%b]}'
    app.on["tools/list"] = moves.result(listing % (schema, b'{"name":"sound","inputSchema":{"type":"object"}}'))
    door = door_for({"app": app.config})
    assert b'"sound"' in door.post("tools/list").content

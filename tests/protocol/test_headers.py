"""`MCP-Protocol-Version`, `Mcp-Method`, `Mcp-Name` and `Mcp-Param-*` must say what the body says."""

import base64

import pytest

from tests.door import MODERN
from tests.protocol.agent import LEGACY
from tests.puppet import tool

ARGUMENTS = {"region": "eu", "shard": 42, "dry": True}
MIRRORS = {"Mcp-Param-Region": "eu", "Mcp-Param-Shard": "42", "Mcp-Param-Dry": "true"}


def wrapped(value):
    return f"=?base64?{base64.b64encode(value.encode()).decode()}?="


@pytest.mark.parametrize(
    "change",
    [
        {"MCP-Protocol-Version": None},
        {"MCP-Protocol-Version": LEGACY},
        {"Mcp-Method": None},
        {"Mcp-Method": "tools/list"},
        {"Mcp-Method": "TOOLS/CALL"},
        {"Mcp-Name": None},
        {"Mcp-Name": "routed"},
        {"Mcp-Name": wrapped("shared_echo")},
        {"Mcp-Param-Region": None},
        {"Mcp-Param-Region": "EU"},
        {"Mcp-Param-Region": "=?base64?Z*XU=?="},
        {"Mcp-Param-Region": "=?BASE64?ZXU=?="},
        {"Mcp-Param-Shard": "43"},
        {"Mcp-Param-Shard": "4_2"},
        {"Mcp-Param-Dry": "True"},
        {"Mcp-Param-Dry": "1"},
        {"Mcp-Param-Zone": "unsaid"},
    ],
    ids=str,
)
def test_a_header_that_differs_from_the_body_is_refused_at_the_door(caller, change, key):
    ann = caller("ann")
    flight = ann.start_call("shared_routed", ARGUMENTS | {"key": key}, headers=MIRRORS | change)  # it sees no headers
    assert (flight.reply()["error"]["code"], flight.status) == (-32020, 400)
    assert ann.journal(key, "shared") == (0, 0, 0)


@pytest.mark.parametrize(
    ("arguments", "headers"),
    [
        ({"region": "eu"}, {"mcp-param-REGION": wrapped("eu"), "Mcp-Name": wrapped("modern_routed")}),
        ({"region": "=?base64?x?="}, {"Mcp-Param-Region": wrapped("=?base64?x?=")}),
        ({"region": "a\r\nX-Evil: 1"}, {"Mcp-Param-Region": wrapped("a\r\nX-Evil: 1")}),
        ({"region": ""}, {"Mcp-Param-Region": ""}),
        ({"region": None, "target": "flat"}, {}),
        ({"shard": 42.0}, {"Mcp-Param-Shard": "42"}),
        ({"shard": -42}, {"Mcp-Param-Shard": "-42.0"}),
    ],
    ids=str,
)
def test_each_lawful_spelling_passes_the_door_and_the_app(caller, arguments, headers):
    assert caller("ann").data("modern_routed", arguments, headers=headers) == arguments


def test_a_legacy_client_needs_no_headers_and_cannot_send_a_false_one_on(caller):
    ann = caller("ann", LEGACY)
    assert ann.data("modern_routed", ARGUMENTS, headers={"Mcp-Param-Region": "us"}) == ARGUMENTS
    assert ann.error("tools/call", {"name": "modern_echo"}, headers={"Mcp-Name": "other"})["code"] == -32020


def test_an_unknown_revision_is_told_the_supported_ones(caller):
    ann = caller("ann")
    meta = {"io.modelcontextprotocol/protocolVersion": "2099-01-01", "io.modelcontextprotocol/clientCapabilities": {}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": {"_meta": meta}}
    flight = ann.wire.send(message, {"MCP-Protocol-Version": "2099-01-01", "Mcp-Method": "tools/list"})
    error = flight.reply()["error"]
    assert (flight.status, error["code"], error["data"]["requested"]) == (400, -32022, "2099-01-01")
    assert error["data"]["supported"] == ann.result("server/discover")["supportedVersions"]
    assert error["data"]["supported"] == [MODERN, LEGACY, "2025-06-18", "2025-03-26", "2024-11-05"]


def test_a_name_outside_ascii_is_wrapped_for_the_app(puppet, door_for, connect):
    app = puppet("größe")
    connect(door_for({"app": app.config}), LEGACY).call("größe")
    assert app.received("tools/call")[0].headers["mcp-name"] == wrapped("größe")


def test_the_largest_and_smallest_doubles_are_mirrored(puppet, door_for):
    shard = {"type": "integer", "x-mcp-header": "Shard"}
    app = puppet(tool("t", inputSchema={"type": "object", "properties": {"shard": shard}}))
    door = door_for({"app": app.config})
    for number in (1e308, 5e-324):
        door.call("t", {"shard": number}, headers={"Mcp-Param-Shard": repr(number)})
    assert [call.headers["mcp-param-shard"] for call in app.received("tools/call")] == ["1" + "0" * 308, "5E-324"]


def test_a_tool_with_an_unlawful_header_annotation_is_withheld(puppet, door_for):
    def annotated(name, **properties):
        return tool(name, inputSchema={"type": "object", "properties": properties})

    def mirror(header, kind="string"):
        return {"type": kind, "x-mcp-header": header}

    unlawful = [
        annotated("empty", a=mirror("")),
        annotated("line_break", a=mirror("A\r\nB")),
        annotated("twice", a=mirror("A"), b=mirror("a")),
        annotated("number", a=mirror("A", "number")),
        annotated("in_array", a={"type": "array", "items": mirror("A")}),
    ]
    listed = door_for({"app": puppet(annotated("good", a=mirror("A")), *unlawful).config}).list()
    assert [each["name"] for each in listed["tools"]] == ["good"]
    assert [each["name"] for each in listed["_meta"]["fleetdoor/withheld"]] == [each["name"] for each in unlawful]

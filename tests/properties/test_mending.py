"""Items are generated sound, and then harmed in the ways that the door says it mends or withholds."""

import json
from contextlib import suppress

import mcp.types
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Raw

from gateway.protocol.items import MAX_NAME, Malformed, mend, prefixed
from gateway.protocol.jsonrpc import UNREADABLE, raw
from gateway.protocol.names import PROMPTS, RESOURCES, TEMPLATES, TOOLS
from tests.wire.chunks import seeded

words = st.text("ab é", min_size=1, max_size=3)
junk = st.sampled_from([None, True, 0, 1.5, "", "a", [], [None], ["a"], [{}], {}, {"a": None}, {"type": "array"}])
schemas = st.sampled_from([{}, {"not": {}}, {"type": "string", "default": None}, {"const": None}])
tools = st.fixed_dictionaries(
    {
        "name": words,
        "inputSchema": st.fixed_dictionaries(
            {"type": st.just("object"), "properties": st.dictionaries(words, schemas)}
        ),
    },
    optional={"description": words, "annotations": st.just({"readOnlyHint": True}), "x-own": st.just([None, 10**30])},
)
MODELS = {
    TOOLS: mcp.types.Tool,
    PROMPTS: mcp.types.Prompt,
    RESOURCES: mcp.types.Resource,
    TEMPLATES: mcp.types.ResourceTemplate,
}
MEMBERS = (
    "name title description icons _meta inputSchema outputSchema annotations execution arguments uri size mimeType"
)


@seeded
@given(tools, st.sampled_from([None, 1]), st.booleans())
def test_a_sound_tool_keeps_its_bytes(tool, indent, ascii_only):
    data = json.dumps(tool, indent=indent, ensure_ascii=ascii_only).encode()
    assert bytes(mend(TOOLS, Raw(data))[0]) == data


@seeded
@given(tools, st.sets(st.sampled_from(["title", "description", "outputSchema", "icons", "_meta"])), st.booleans())
def test_mending_gives_back_the_tool_that_was_meant(tool, nulls, typed):
    booleans = {"{}": True, '{"not": {}}': False}
    properties = {
        name: booleans.get(json.dumps(each), each) for name, each in tool["inputSchema"]["properties"].items()
    }
    schema = {"properties": properties, "required": None} | ({"type": "object"} if typed else {})
    harmed = dict.fromkeys(nulls) | tool | {"inputSchema": schema}
    if "annotations" in tool:
        harmed["annotations"] = tool["annotations"] | {"title": None}
    assert json.loads(bytes(mend(TOOLS, raw(harmed))[0])) == tool


@seeded
@given(st.dictionaries(st.sampled_from(MEMBERS.split()), junk, max_size=2))
def test_the_official_sdk_accepts_whatever_is_not_withheld(harm):
    item = {"name": "a", "inputSchema": {"type": "object"}, "uri": "b:c", "uriTemplate": "b:{c}"} | harm
    for kind, model in MODELS.items():
        mended = None
        with suppress(Malformed, *UNREADABLE):
            mended, _ = mend(kind, raw(item))
        if mended is not None:
            model.model_validate_json(bytes(mended))


@seeded
@given(st.text("ab", min_size=1, max_size=70), st.sets(st.text("ab", max_size=70), min_size=2, max_size=4))
def test_prefixed_names_fit_and_stay_apart(prefix, own_names):
    full = {prefixed(prefix, name) for name in own_names}
    assert (len(full), max(map(len, full)) <= MAX_NAME) == (len(own_names), True)

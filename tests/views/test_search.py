import json

import pytest

from tests.bench import payloads
from tests.door import eventually
from tests.puppet import moves, tool
from tests.views.talk import VIEWS, said, view

MODEL = "Xenova/all-MiniLM-L6-v2"
POSTCODE = {"type": "object", "properties": {"zip": {"type": "string", "description": "A postcode."}}}
OFFICE = [
    tool("sendInvoice", description="Mails a bill to a customer."),
    tool("list_invoices", description="Shows the bills that are still unpaid."),
    tool("book-room", description="Reserves a meeting room."),
    tool("now"),
]
WORLD = [tool("forecast", description="Tells the weather.", inputSchema=POSTCODE), tool("kb", description="検索する")]


@pytest.fixture(scope="module")
def shared(module_puppet, module_door_for):
    office, world = module_puppet(), module_puppet()
    views = VIEWS | {"part": {"mode": "search", "tools": ["office/list_*"]}}
    return module_door_for({"office": office.config, "world": world.config}, views=views), office, world


@pytest.fixture
def fleet(shared):
    door, office, world = shared
    office.reset(*OFFICE)
    world.reset(*WORLD)
    return door, view(door, "search"), office, world


def found(client, query, **limit):
    return [
        each["name"] for each in client.call("search_tools", {"query": query} | limit)["structuredContent"]["tools"]
    ]


def test_only_three_tools_are_listed(fleet):
    assert fleet[1].names() == ["search_tools", "describe", "call_tool"]


def test_a_hit_has_its_name_app_description_and_schema_in_the_text_too(fleet):
    result = fleet[1].call("search_tools", {"query": "weather"})
    assert result["structuredContent"] == json.loads(said(result)) == {"tools": [WORLD[0] | {"app": "world"}]}


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("sending an invoice", ["sendInvoice", "list_invoices"]),
        ("which invoices are unpaid?", ["list_invoices", "sendInvoice"]),
        ("Booking", ["book-room"]),
        ("postcodes", ["forecast"]),
        ("検索", ["kb"]),
        ("now", ["now"]),
        ("giraffe", []),
        ("the", []),
        ("", []),
    ],
)
def test_the_best_match_comes_first(fleet, query, expected):
    assert found(fleet[1], query) == expected


def test_the_limit_is_five_unless_given_and_never_over_fifty(fleet):
    _, client, office, _ = fleet
    office.tools = [tool(f"print_{number}") for number in range(60)]
    limits = [{}, {"limit": None}, {"limit": 2}, {"limit": 3.0}, {"limit": 1000}]
    assert [len(found(client, "print", **limit)) for limit in limits] == [5, 5, 2, 3, 50]


def test_each_search_asks_each_app_once_and_sees_what_it_lists_now(fleet):
    _, client, office, world = fleet
    assert found(client, "room") == ["book-room"]
    office.tools = [tool("clean_room")]
    assert found(client, "room") == ["clean_room"]
    office.tools = world.tools = []
    assert found(client, "room") == []
    assert [len(app.received("tools/list")) for app in (office, world)] == [3, 3]


def test_a_search_names_the_app_that_did_not_answer_and_offers_none_of_its_tools(fleet):
    _, client, _, world = fleet
    assert found(client, "weather") == ["forecast"]
    world.on["tools/list"] = moves.error(-32603)
    result = client.call("search_tools", {"query": "weather"})
    assert result["structuredContent"]["tools"] == []
    assert [entry["app"] for entry in result["structuredContent"]["unavailable"]] == ["world"]
    assert said(result).endswith("These apps did not answer, so their tools are missing: world (error).")


def test_a_views_subset_holds_for_search_and_calls(fleet):
    door, _, office, _ = fleet
    part = view(door, "part")
    assert found(part, "invoice") == ["list_invoices"]
    assert "sendInvoice" not in found(part, "sendInvoice")
    assert said(part.call("call_tool", {"name": "sendInvoice"})).startswith("Unknown tool: sendInvoice")
    assert office.received("tools/call") == []


def test_call_tool_reaches_real_tools_that_are_named_like_the_doors_own(fleet):
    _, client, office, _ = fleet
    office.tools = [tool(name) for name in client.names()]
    for name in client.names():
        office.requests.clear()
        result = client.call("call_tool", {"name": name, "arguments": {"name": "x"}})
        assert result["structuredContent"] == {"name": name, "arguments": {"name": "x"}}
        assert office.methods == ["tools/call"]


@pytest.mark.parametrize(
    ("name", "arguments", "problem"),
    [
        ("search_tools", {}, "missing required field `query`"),
        ("search_tools", {"query": "x", "limit": 0}, "$.limit"),
        ("search_tools", {"query": "x" * 2001}, "$.query"),
        ("call_tool", {"arguments": {}}, "missing required field `name`"),
        ("call_tool", {"name": "now", "zone": "UTC"}, "unknown field `zone`"),
        ("call_tool", {"name": "now", "arguments": [1]}, "must be a JSON object"),
        ("describe", {"name": 1}, "$.name"),
    ],
)
def test_wrong_arguments_get_a_result_that_says_what_is_wrong(fleet, name, arguments, problem):
    _, client, office, _ = fleet
    result = client.call(name, arguments)
    assert result["isError"] and problem in said(result)
    assert office.received("tools/call") == []


def test_at_1160_tools_grouped_is_a_tenth_of_the_list_and_search_3_kb(puppet, door_for):
    app, names = puppet(), [f"app{number:03}" for number in range(116)]
    app.on["tools/list"] = lambda request: {"tools": payloads.tools(request.headers["x-app"])}
    door = door_for({name: app.config | {"headers": {"X-App": name}} for name in names}, views=VIEWS)
    assert len(door.names()) == 1160
    flat, grouped, search = (len(c.post("tools/list").content) for c in (door, *(view(door, mode) for mode in VIEWS)))
    assert grouped <= flat / 10 and search <= 3000
    assert found(view(door, "search"), "archive the records of app077")[0] == "app077_archive_records"


def test_a_model_that_cannot_be_loaded_leaves_search_by_words_and_says_so(puppet, door_for, tmp_path):
    pytest.importorskip("onnxruntime")
    views = {"search": {"mode": "search", "embedding_model": tmp_path}}
    door = door_for({"office": puppet(*OFFICE).config}, views=views)
    for _ in range(2):
        result = view(door, "search").call("search_tools", {"query": "room"})
        assert [each["name"] for each in result["structuredContent"]["tools"]] == ["book-room"]
        assert said(result).endswith("only the words of the query were matched.")
    assert [entry["model"] for entry in door.logged("embedding model failed")] == [str(tmp_path)]


@pytest.mark.outside
def test_an_embedding_model_finds_tools_that_share_no_word_with_the_query(puppet, door_for):
    app = puppet(*OFFICE, *WORLD)
    door = door_for({"office": app.config}, views=VIEWS | {"smart": {"mode": "search", "embedding_model": MODEL}})
    assert found(view(door, "search"), "will it rain tomorrow") == []
    eventually(lambda: found(view(door, "smart"), "will it rain tomorrow")[:1] == ["forecast"], timeout=100)
    app.tools.append(tool("order_pizza"))
    assert found(view(door, "smart"), "I am hungry")[0] == "order_pizza"

"""Prompts, resources, templates and completions, across several apps."""

import pytest

from tests.door import ANSWERED, UNAVAILABLE, WITHHELD
from tests.protocol.agent import LEGACY
from tests.puppet import moves, tool

LISTS = {
    "prompts/list": ("prompts", "name"),
    "resources/list": ("resources", "uri"),
    "resources/templates/list": ("resourceTemplates", "uriTemplate"),
}
each_list = pytest.mark.parametrize("method", LISTS)


def offer(app, method, *keys, **fields):
    field, key = LISTS[method]
    app.capabilities |= {method.partition("/")[0]: {}}
    app.on[method] = moves.result({field: [{"name": "n", key: each} for each in keys]} | fields)


@pytest.fixture(scope="module")
def fleet(module_puppet, module_door_for):
    apps = {"a": module_puppet(), "b": module_puppet()}
    return module_door_for({"a": apps["a"].config, "b": apps["b"].config | {"prefix": "b_"}}), apps


@pytest.fixture
def apps(fleet):
    for name, app in fleet[1].items():
        app.reset("t")
        app.on["resources/read"] = lambda r, name=name: {"contents": [{"uri": r.params["uri"], "text": name}]}
        app.on["completion/complete"] = moves.result({"completion": {"values": [name]}})
    return fleet[1].values()


@pytest.fixture
def agent(fleet, apps, connect):
    return connect(fleet[0])


def _learn(agent):
    for method in (*LISTS, "tools/list"):
        agent.result(method)


def _reader(agent, uri):
    return agent.result("resources/read", {"uri": uri})["contents"][0]["text"]


@each_list
def test_an_app_that_fails_a_list_is_named(agent, apps, method):
    a, b = apps
    offer(a, method, "x://1", ttlMs=5000, cacheScope="public")
    b.on[method] = moves.status(503)
    result = agent.result(method)
    assert [item[LISTS[method][1]] for item in result[LISTS[method][0]]] == ["x://1"]
    assert [(entry["app"], entry["reason"]) for entry in result["_meta"][UNAVAILABLE]] == [("b", "refused")]
    assert (result["_meta"][ANSWERED], result["ttlMs"], result["cacheScope"]) == ({"a": 1}, 0, "private")


@each_list
def test_an_app_with_only_tools_is_empty_and_not_unavailable(agent, method):
    meta = agent.result(method)["_meta"]
    assert (meta[ANSWERED], meta.get(UNAVAILABLE)) == ({"a": 0, "b": 0}, None)


@each_list
def test_pages_are_drained_and_half_a_list_is_no_answer(agent, apps, method):
    (a, b), (field, key) = apps, LISTS[method]
    following = {None: {"nextCursor": ""}, "": {"nextCursor": "2"}, "2": {}}
    a.on[method] = lambda r: (
        {field: [{"name": "n", key: f"x://{r.params.get('cursor')}"}]} | following[r.params.get("cursor")]
    )
    offer(b, method, "y://1", nextCursor="again")
    result = agent.result(method)
    assert [item[key] for item in result[field]] == ["x://None", "x://", "x://2"]
    assert "nextCursor" not in result
    assert [entry["app"] for entry in result["_meta"][UNAVAILABLE]] == ["b"]


@pytest.mark.parametrize(
    ("hints", "union"),
    [
        ({"ttlMs": 9000, "cacheScope": "public"}, (5000, "public")),
        ({"ttlMs": 10, "cacheScope": "private"}, (10, "private")),
        ({}, (0, "private")),
    ],
)
def test_a_unions_caching_hints_are_its_most_careful_parts(agent, apps, hints, union):
    a, b = apps
    offer(a, "prompts/list", "p", ttlMs=5000, cacheScope="public")
    offer(b, "prompts/list", "p", **hints)
    result = agent.result("prompts/list")
    assert (result["ttlMs"], result["cacheScope"]) == union


def test_a_list_is_private_when_callers_have_keys(puppet, keyed_door_for, connect):
    app = puppet()
    offer(app, "prompts/list", "p", ttlMs=5000, cacheScope="public")
    door = keyed_door_for({"app": app.config})
    assert connect(door, key=door.keys["ann"]).result("prompts/list")["cacheScope"] == "private"


def test_a_prefix_renames_prompts_and_leaves_uris_alone(agent, apps):
    a, b = apps
    for app in apps:
        offer(app, "prompts/list", "p")
        offer(app, "resources/list", "x://same")
    b.on["prompts/get"] = moves.result({"messages": []})
    assert [prompt["name"] for prompt in agent.result("prompts/list")["prompts"]] == ["p", "b_p"]
    agent.result("prompts/get", {"name": "b_p"})
    asked = {"ref": {"type": "ref/prompt", "name": "b_p"}, "argument": {"name": "x", "value": ""}}
    assert agent.result("completion/complete", asked)["completion"]["values"] == ["b"]
    assert b.received("prompts/get")[0].params["name"] == "p"
    assert b.received("completion/complete")[0].params["ref"] == {"type": "ref/prompt", "name": "p"}
    withheld = agent.result("resources/list")["_meta"][WITHHELD]
    assert [(entry["app"], entry["name"]) for entry in withheld] == [("b", "x://same")]
    assert (_reader(agent, "x://same"), len(a.received("resources/read"))) == ("a", 1)


def test_a_read_goes_by_listing_then_template_then_link_and_is_never_broadcast(agent, apps):
    a, b = apps
    offer(a, "resources/templates/list", "doc://{name}")
    offer(b, "resources/list", "doc://listed")
    links = [{"type": "resource_link", "uri": uri, "name": "n"} for uri in ("doc://linked", "card://1")]
    b.on["tools/call"] = moves.result({"content": links})
    _learn(agent)
    assert agent.error("resources/read", {"uri": "card://1"})["code"] == -32602
    assert a.received("resources/read") == b.received("resources/read") == []
    agent.call("b_t")
    assert [_reader(agent, uri) for uri in ("doc://listed", "doc://linked", "card://1")] == ["b", "a", "b"]
    asked = {"ref": {"type": "ref/resource", "uri": "doc://{name}"}, "argument": {"name": "name", "value": ""}}
    assert agent.result("completion/complete", asked)["completion"]["values"] == ["a"]


def test_a_user_interface_in_no_list_belongs_to_the_tool_that_names_it(agent, apps):
    _, b = apps
    b.tools = [tool("t", _meta={"ui": {"resourceUri": "ui://b/view"}})]
    _learn(agent)
    assert _reader(agent, "ui://b/view") == "b"


def test_a_link_opens_only_for_the_caller_who_was_handed_it(caller):
    ann, bob = caller("ann"), caller("bob")
    ann.call("legacy_link", {"card": 31})
    assert bob.error("resources/read", {"uri": "ui://card/31"})["code"] == -32602
    assert _reader(ann, "ui://card/31") == "<p>card 31</p>"


def test_an_app_without_completions_suggests_nothing(agent, apps):
    a, _ = apps
    offer(a, "prompts/list", "p")
    del a.on["completion/complete"]
    _learn(agent)
    asked = {"ref": {"type": "ref/prompt", "name": "p"}, "argument": {"name": "x", "value": ""}}
    assert agent.result("completion/complete", asked)["completion"] == {"values": []}


def test_a_read_from_an_app_that_is_down_is_an_error_that_names_it(agent, apps):
    _, b = apps
    offer(b, "resources/list", "x://1")
    _learn(agent)
    b.on["resources/read"] = moves.status(503)
    error = agent.error("resources/read", {"uri": "x://1"})
    assert [entry["app"] for entry in error["data"][UNAVAILABLE]] == ["b"]
    assert not -32768 <= error["code"] <= -32000


def test_a_modern_client_never_gets_a_legacy_error_code(caller):
    page = {"mode": "url", "url": "https://example.com/consent", "message": "Sign in", "elicitationId": "e"}
    lost = {"name": "legacy_fail", "arguments": {"code": -32002}}
    consent = {"name": "legacy_fail", "arguments": {"code": -32042, "data": {"elicitations": [page]}}}
    assert [caller("ann", LEGACY).error("tools/call", each)["code"] for each in (lost, consent)] == [-32002, -32042]
    assert [caller("ann").error("tools/call", each)["code"] for each in (lost, consent)] == [-32602, -32021]
    browser = caller("ann", capabilities={"elicitation": {"url": {}}})
    browser.answer = lambda question: {"action": "accept"}
    assert browser.error("tools/call", consent)["code"] == -32603  # this app is never satisfied
    assert [question["params"]["url"] for question in browser.questions] == [page["url"]]

"""REST services behind a running door."""

import json

import pytest

from tests.door import ANSWERED, UNAVAILABLE, WITHHELD
from tests.puppet import moves

SECRET = {"Authorization": "Bearer a-long-secret"}


def document(*names, **rest):
    paths = {f"/{name}": {"post": {"operationId": name}} for name in names}
    return json.dumps({"openapi": "3.1.0", "paths": paths, **rest}).encode()


def origin(app):
    return app.config["url"].removesuffix("/mcp")


def reasons(listed):
    return {entry["app"]: entry["reason"] for entry in listed["_meta"].get(UNAVAILABLE, [])}


@pytest.fixture(scope="module")
def service(module_puppet):
    return module_puppet(transport="tls")


@pytest.fixture(scope="module")
def door(module_door_for, shop_origin, service):
    service.on["GET"] = moves.status(200, document("act"))
    apps = {"shop": {"openapi": f"{shop_origin}/openapi.json"}}
    apps["service"] = {"openapi": f"{origin(service)}/openapi.json", "headers": SECRET, "identity": True}
    return module_door_for(apps, env=service.trust)


def test_each_operation_of_a_fastapi_app_is_a_tool(door):
    assert door.names() == ["all_items", "read_item", "add_item", "login", "upload", "internal", "act"]
    assert reasons(door.result("prompts/list")) == {}


def test_arguments_reach_their_places(door):
    def answer(name, arguments):
        return door.call(name, arguments)["structuredContent"]

    read = answer("read_item", {"name": "é ?#", "tag": ["a&b", "c"], "x-note": "hi"})
    assert read == {"name": "é ?#", "tag": ["a&b", "c"], "note": "hi"}
    item = {"name": "a", "serial": 2**80 + 1, "parts": [{"name": "b", "serial": 0, "parts": []}]}
    assert answer("add_item", {"body": item}) == item
    form = {"user": "a=b&c", "scopes": ["x", "y z"]}
    assert answer("login", {"body": form}) == form
    assert answer("upload", {"body": {"file": "é\r\n--", "label": "l"}}) == {"label": "l", "text": "é\r\n--"}


@pytest.mark.parametrize("name", ["../../../internal", "all", None])
def test_one_tool_is_no_way_to_another(door, name):
    result = door.call("read_item", {"name": name})
    assert result["isError"]
    assert result["content"][0]["text"].endswith("The call did not run.")


def test_an_http_error_is_a_tool_error(door):
    result = door.call("read_item", {"name": "missing"})
    assert (result["isError"], result["content"][0]["text"]) == (True, 'HTTP 404 Not Found\n{"detail":"no such item"}')


@pytest.mark.parametrize(
    ("move", "content"),
    [
        (moves.status(204), {"type": "text", "text": "HTTP 204 No Content"}),
        (moves.status(200, b"\xe9", {"Content-Type": "text/plain; charset=latin-1"}), {"type": "text", "text": "é"}),
        (moves.status(200, b"{", {"Content-Type": "application/json"}), {"type": "text", "text": "{"}),
        (moves.status(200, b"\x89", {"Content-Type": "image/png"}), {"type": "image", "data": "iQ=="}),
        (moves.status(400, b"bad a-long-secret"), {"type": "text", "text": "HTTP 400 Bad Request\nbad [redacted]"}),
        (moves.status(307, b"", {"Location": "/b"}), {"text": "HTTP 307 Temporary Redirect\nLocation: /b"}),
    ],
)
def test_responses_become_content(door, service, move, content):
    service.on["POST"] = move
    (got,) = door.call("act")["content"]
    assert {key: got[key] for key in content} == content
    headers = service.received("POST")[-1].headers
    assert (headers["authorization"], headers["x-user-id"]) == (SECRET["Authorization"], "local")


@pytest.mark.parametrize(("move", "ran"), [(moves.die, True), (moves.status(503), True), (moves.status(401), False)])
def test_an_outage_says_whether_the_call_may_have_run(door, service, move, ran):
    service.on["POST"], before = move, len(service.received("POST"))
    assert door.call("act")["_meta"]["fleetdoor/mayHaveRun"] is ran
    assert len(service.received("POST")) == before + 1


def test_every_list_asks_with_a_conditional_request(puppet, door_for):
    app, editions = puppet(transport="tcp"), [document("first")]

    def serve(request):
        tag = f'"{len(editions)}"'
        same = request.headers.get("if-none-match") == tag
        request.reply(*((304, b"") if same else (200, editions[-1])), {"ETag": tag})

    app.on["GET"] = serve
    door = door_for({"app": {"openapi": origin(app) + "/doc"}})
    assert door.names() == door.names() == ["first"]
    assert app.requests[-1].headers["if-none-match"] == '"1"'
    editions.append(document("second"))
    assert door.names() == ["second"]
    app.stop()
    assert reasons(door.list()) == {"app": "unreachable"}


def test_a_document_read_elsewhere_does_not_vouch_for_the_service(puppet, door_for, tmp_path):
    app, library, file = puppet(transport="tcp"), puppet(transport="tcp"), tmp_path / "api.yaml"
    app.on["HEAD"] = moves.status(404)
    library.on["GET"] = moves.status(200, document("fetched", servers=[{"url": origin(app)}]))
    file.write_text(f"openapi: 3.0.3\nservers: [url: '{origin(app)}']\npaths:\n  /a: {{get: {{}}, trace: {{}}}}")
    fetched = {"openapi": origin(library) + "/with", "base_url": origin(app), "headers": SECRET}
    door = door_for({"file": {"openapi": file}, "fetched": fetched, "astray": {"openapi": origin(library) + "/doc"}})
    listed = door.list()
    assert (listed["_meta"][ANSWERED], reasons(listed)) == ({"file": 1, "fetched": 1}, {"astray": "misconfigured"})
    assert [(entry["app"], entry["name"]) for entry in listed["_meta"][WITHHELD]] == [("file", "trace_a")]
    assert {request.headers.get("authorization") for request in library.requests} == {None}
    file.write_text(file.read_text().replace("/a", "/b"))
    assert door.names() == ["get_b", "fetched"]
    app.stop()
    assert reasons(door.list()) == {"file": "unreachable", "fetched": "unreachable", "astray": "misconfigured"}

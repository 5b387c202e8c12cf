"""Reading a document, the tools that come of it, and the requests that they make."""

import json

import jsonschema
import pytest
from msgspec import Raw

from gateway.openapi.catalog import Catalog
from gateway.openapi.reading import MAX_DOCUMENT, Document, Unfit
from gateway.openapi.servers import NoServer, base_of
from gateway.openapi.styles import BadArgument
from gateway.protocol.jsonrpc import encode


def catalog(paths, base_url="http://service.test", supplied=(), **rest):
    document = Document(json.dumps({"openapi": "3.0.3", "paths": paths, **rest}).encode())
    return Catalog(document, base_of(document, "", base_url), frozenset(supplied))


def tools(made):
    return {tool["name"]: tool for tool in json.loads(bytes(made.tools))}


def getting(*parameters, path="/x", **options):
    return catalog({path: {"get": {"operationId": "op", "parameters": parameters}}}, **options)


def posting(schema, **schemas):
    body = {"content": {"application/json": {"schema": schema}}}
    return catalog({"/x": {"post": {"operationId": "op", "requestBody": body}}}, components={"schemas": schemas})


def request(made, **arguments):
    return made.operations["op"].request(Raw(json.dumps(arguments).encode()))


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def test_yaml_is_read_as_version_1_2_with_exact_numbers():
    text = "openapi: 3.0\nx: &x {200: no, day: 2024-01-01, n: [010, .5, 0.10000000000000000001, '1', ~]}\ny: {<<: *x}"
    root = Document(text.encode()).root
    assert encode(root["y"]) == b'{"200":"no","day":"2024-01-01","n":[10,0.5,0.10000000000000000001,"1",null]}'


BOMB = "openapi: 3.0.0\na0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))
REFUSED = {
    "aliases repeat": BOMB,
    "contains the alias": "openapi: 3.0.0\na: &a [*a]",
    "nests deeper": "a: " + "[" * 200 + "]" * 200,
    "nest": "a: " + "[" * 100_000,
    "not valid JSON": '{"a":' + "[" * 100_000,
    "over the limit": " " * (MAX_DOCUMENT + 1),
    "Swagger 2.0": '{"swagger": "2.0"}',
    "not OpenAPI 3": "<html>hello</html>",
    "not text": "\0",
}


@pytest.mark.parametrize("problem", REFUSED)
def test_an_unusable_document_is_refused_with_its_reason(problem):
    with pytest.raises(Unfit, match=problem):
        Document(REFUSED[problem].encode())


@pytest.mark.parametrize("url", ["http://other.test", "//other.test", "https://home.test", "http://home.test:81"])
def test_a_fetched_document_cannot_name_another_origin(url):
    document = Document(json.dumps({"openapi": "3.1.0", "servers": [{"url": url}]}).encode())
    with pytest.raises(NoServer, match="set base_url"):
        base_of(document, "http://home.test/openapi.json", "")
    assert base_of(document, "http://home.test/openapi.json", "http://set.test/v2/") == ("http://set.test", "/v2", "")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"type": "string", "nullable": True, "enum": ["a"]}, {"type": ["string", "null"], "enum": ["a", None]}),
        ({"minimum": 2**70, "exclusiveMinimum": True}, {"exclusiveMinimum": 2**70}),
        ({"maximum": 1, "exclusiveMaximum": False}, {"maximum": 1}),
        ({"allOf": [ref("S")], "nullable": True}, {"anyOf": [{"allOf": [{"type": "string"}]}, {"type": "null"}]}),
        ({"example": {"$ref": "data"}, "x-mcp-header": "A"}, {"examples": [{"$ref": "data"}]}),
        (
            {"properties": {"id": {"readOnly": True}, "nullable": ref("S")}, "required": ["id", "nullable"]},
            {"properties": {"nullable": {"type": "string"}}, "required": ["nullable"]},
        ),
    ],
)
def test_schemas_become_json_schema(old, new):
    assert tools(posting(old, S={"type": "string"}))["op"]["inputSchema"]["properties"]["body"] == new


def test_recursive_references_stay_references():
    schemas = {"A": {"type": "object", "properties": {"b": ref("B")}}, "B": {"type": "array", "items": ref("A")}}
    schema = tools(posting(ref("A"), **schemas))["op"]["inputSchema"]
    assert (schema["properties"]["body"], list(schema["$defs"])) == ({"$ref": "#/$defs/A"}, ["A"])
    validator = jsonschema.Draft202012Validator(schema)
    assert [validator.is_valid({"body": {"b": [{"b": [leaf]}]}}) for leaf in ({}, 1)] == [True, False]


def test_references_that_double_at_each_level_stay_small():
    schemas = {f"S{n}": {"properties": {"a": ref(f"S{n + 1}"), "b": ref(f"S{n + 1}")}} for n in range(200)}
    made = posting(ref("S0"), **schemas, S200={})
    assert list(tools(made)) == ["op"]
    assert len(made.tools) < 500_000


def test_an_operation_that_cannot_be_offered_is_reported_and_the_rest_stay():
    def body(media, schema=None):
        return {"requestBody": {"content": {media: {"schema": schema}}}}

    reasons = {
        "no other is followed": body("application/json", {"$ref": "other.yaml#/A"}),
        "leads nowhere": body("application/json", ref("Gone")),
        "its body is image/png": body("image/png"),
        "no caller may set": {"parameters": [{"in": "header", "name": "X-User-Id", "required": True}]},
        "on another origin": {"servers": [{"url": "http://other.test"}]},
        "is not an object": 7,
    }
    made = catalog({f"/{n}": {"post": each} for n, each in enumerate(reasons.values())} | {"/ok": {"get": {}}})
    assert list(tools(made)) == ["get_ok"]
    assert [name for name, _ in made.withheld] == [f"post_{n}" for n in range(len(reasons))]
    assert all(wanted in why for wanted, (_, why) in zip(reasons, made.withheld, strict=True))


def test_names_are_short_unique_and_independent_of_order():
    ids = ["same", "same", "x" * 80 + "a", "x" * 80 + "b", "pets/list", "一覧"]
    paths = [(f"/{n}", {"get": {"operationId": name}}) for n, name in enumerate(ids)]
    forward, backward = list(tools(catalog(dict(paths)))), list(tools(catalog(dict(reversed(paths)))))
    assert forward == backward[::-1]
    assert (len(set(forward)), max(map(len, forward)), forward[4:]) == (6, 64, ["pets_list", "get_5"])


@pytest.mark.parametrize(
    ("place", "style", "explode", "value", "target"),
    [
        ("query", "form", True, ["a&b", 2**70, True], "/x?c=a%26b&c=1180591620717411303424&c=true"),
        ("query", "form", False, {"R": 1, "G": 2}, "/x?c=R,1,G,2"),
        ("query", "form", True, {"R": 1, "G": 2}, "/x?R=1&G=2"),
        ("query", "pipeDelimited", False, ["a", "b"], "/x?c=a%7Cb"),
        ("query", "deepObject", True, {"R": 1}, "/x?c%5BR%5D=1"),
        ("path", "simple", False, "é ?#@", "/x/%C3%A9%20%3F%23%40"),
        ("path", "label", True, ["a", "b"], "/x/.a.b"),
        ("path", "matrix", True, ["a", "b"], "/x/;c=a;c=b"),
    ],
)
def test_parameter_styles(place, style, explode, value, target):
    parameter = {"in": place, "name": "c", "style": style, "explode": explode}
    assert request(getting(parameter, path="/x/{c}" if place == "path" else "/x"), c=value).target.decode() == target


@pytest.mark.parametrize("value", ["", ".", "..", "a/b", "a\\b", "a%2Fb", "%2e%2e", "..;x", "a\n", [], [".."]])
def test_a_path_argument_stays_in_its_segment(value):
    with pytest.raises(BadArgument, match="one path segment"):
        request(getting(path="/x/{c}/y"), c=value)


def test_reserved_headers_are_not_arguments():
    names = ["X_User_Id", "Authorization", "Host", "Transfer-Encoding", "X-Forwarded-For", "X-Team", "X-Note"]
    made = getting(*({"in": "header", "name": name} for name in names), supplied=["x-team"])
    assert list(tools(made)["op"]["inputSchema"]["properties"]) == ["X-Note"]
    for arguments in ({"X-Note": "a\r\nX-User-Id: root"}, {"Host": "other.test"}):
        with pytest.raises(BadArgument):
            request(made, **arguments)


def test_a_key_in_base_url_is_sent_and_cannot_be_replaced():
    made = getting({"in": "query", "name": "key"}, {"in": "query", "name": "page[of]"}, base_url="http://s.test?key=k")
    assert request(made, page_of=2).target == b"/x?page%5Bof%5D=2&key=k"
    with pytest.raises(BadArgument, match="that the door sets"):
        request(made, page_of={"key": "mine"})

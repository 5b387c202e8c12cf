import json

import pytest
from jsonschema import Draft7Validator, Draft202012Validator, FormatChecker

from gateway.pii import relax, relax_input
from tests.pii.test_engine import conceal

EMAIL = {"type": "string", "format": "email"}
ANN = "ann@x.io"


def accepts(schema, value, draft=Draft202012Validator):
    draft.check_schema(schema)
    return draft(schema, format_checker=FormatChecker()).is_valid(value)


def relaxed(schema, loosen=relax, *arguments):
    return json.loads(loosen(json.dumps(schema).encode(), *arguments))


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (EMAIL, ANN),
        ({"pattern": "@"}, ANN),
        ({"maxLength": 10}, ANN),
        ({"items": EMAIL}, [ANN]),
        ({"enum": [ANN]}, ANN),
        ({"const": {"to": ANN}}, {"to": ANN}),
        ({"oneOf": [EMAIL, {"pattern": "^[0-9]+$"}]}, ANN),
        ({"oneOf": [EMAIL, {"maxLength": 1}], "anyOf": [EMAIL], "allOf": [EMAIL]}, ANN),
        ({"oneOf": [{"$ref": "#/$defs/a"}, {"$ref": "#/$defs/b"}], "$defs": {"a": EMAIL, "b": {"const": 1}}}, ANN),
        ({"not": {"minLength": 20}}, ANN),
        ({"if": {"pattern": "@"}, "else": False}, ANN),
        ({"contains": {"pattern": "@"}, "maxContains": 1}, [ANN, "b"]),
        ({"propertyNames": EMAIL}, {ANN: 1}),
        ({"patternProperties": {"@": {}}, "additionalProperties": False}, {ANN: 1}),
        ({"patternProperties": {"@": {}}, "unevaluatedProperties": False}, {ANN: 1}),
        ({"properties": {ANN: {}}, "required": [ANN], "additionalProperties": False}, {ANN: 1}),
        ({"properties": {"a": {"oneOf": [EMAIL]}, "b": {"$ref": "#/properties/a/oneOf/0"}}}, {"b": ANN}),
        ({"not": {"$anchor": "e", **EMAIL}, "items": {"$ref": "#e"}}, [ANN]),
        (
            {"properties": {"salary": {"prefixItems": [{"type": "integer"}, {"type": "boolean"}]}}},
            {"salary": [1, True]},
        ),
        ({"type": ["integer", "null"], "minimum": 1}, 4242424242424242),
    ],
)
def test_a_concealed_value_passes_only_the_relaxed_schema(schema, value):
    assert accepts(schema, value)
    assert not accepts(schema, conceal(value))
    assert accepts(relaxed(schema), conceal(value))
    assert accepts(relaxed(schema), value)


def test_draft_7_keywords_are_followed():
    schema = {"items": [{"$ref": "#/definitions/e"}], "additionalItems": EMAIL, "definitions": {"e": EMAIL}}
    assert accepts(relaxed(schema), conceal([ANN, ANN]), Draft7Validator)


def test_names_and_data_that_look_like_keywords_stay():
    def schema(text):
        names = dict.fromkeys(["format", "pattern", "enum", "not", "properties"], text)
        return {"properties": names, "required": ["format"], "default": {"format": "a"}, "x-max": 10**30}

    assert relaxed(schema(EMAIL | {"minLength": 3})) == schema({"type": "string"})


def test_a_number_admits_a_token_but_no_other_text():
    assert not accepts(relaxed({"type": "integer"}), "5")


def test_a_schema_that_needs_nothing_is_unchanged():
    assert relax(b'{"type":"object","properties":{"a":{"type":"string"}},"x":1e999}') is None


def test_a_schema_too_deep_to_read_accepts_any_object():
    assert relax(b'{"items":' * 5000 + b"{}" + b"}" * 5000) == b'{"type":"object"}'


def test_an_input_schema_keeps_its_guidance_outside_pii():
    kept = {"count": {"type": "integer"}, "day": {"type": "string", "format": "date"}, "mode": {"enum": ["a"]}}
    loosened = {"to": EMAIL, "card": {"type": "integer"}, "salary": {"$ref": "#/$defs/pay"}}
    schema = {"properties": kept | loosened, "$defs": {"pay": {"type": "number"}}}
    loose = relaxed(schema, relax_input, ["salary"])
    assert {name: loose["properties"][name] for name in kept} == kept
    assert accepts(loose, conceal({"to": ANN, "card": 4242424242424242, "salary": 1.5}))

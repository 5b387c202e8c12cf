"""One document from those of running apps."""

import json

import pytest
from fastapi import FastAPI
from openapi_spec_validator import validate

from tests.puppet import moves
from tests.rest.shop import served, shop

ITEM = {"$ref": "#/components/schemas/Item"}
OLD = {
    "openapi": "3.0.3",
    "info": {"title": "old", "version": "1", "x-synopsis": "Its own words."},
    "servers": [{"url": "https://public.example.com/v1/old"}],
    "paths": {
        "/items/{id}": {
            "get": {"operationId": "read_item", "responses": {"200": {"$ref": "#/components/responses/One"}}},
            "put": {"requestBody": {"$ref": "elsewhere.json#/Body"}},
        }
    },
    "components": {
        "responses": {"One": {"description": "One", "content": {"application/json": {"schema": ITEM}}}},
        "schemas": {"Item": {"type": "integer", "nullable": True, "minimum": 2**70, "exclusiveMinimum": True}},
    },
}


@pytest.fixture(scope="module")
def old(module_puppet):
    app = module_puppet(transport="zap")
    app.on["GET"] = moves.status(200, json.dumps(OLD).encode())
    return app


@pytest.fixture(scope="module")
def door(module_door_for, module_puppet, shop_origin, old, tmp_path_factory):
    hung, outer = module_puppet(), FastAPI()
    hung.on["GET"] = moves.hang
    outer.mount("/v1/mounted", shop(""))
    with served(outer, tmp_path_factory.mktemp("s") / "s") as socket:
        apps = {
            "shop": {"openapi": f"{shop_origin}/openapi.json", "synopsis": "Sells things."},
            "mounted": {"socket": socket},
            "old": old.config,
            "hung": hung.config | {"list_timeout": 0.2},
            "dead": module_puppet(listening=False).config,
        }
        apps = {name: app | {"http_prefix": f"/v1/{name}"} for name, app in apps.items()}
        yield module_door_for(apps | {"unprefixed": old.config})


@pytest.fixture(scope="module")
def woven(door):
    return door.http.get(f"{door.origin}/v1/openapi.json").json()


def test_the_weave_is_valid_and_has_what_the_prefixes_reach(door, woven):
    validate(woven)
    tails = ("items/all", "items/{name}", "items", "login", "files")
    paths = {f"/v1/{app}/{tail}" for app in ("shop", "mounted") for tail in tails}
    assert woven["paths"].keys() == paths | {"/v1/mounted/internal", "/v1/old/items/{id}"}
    assert [entry["name"] for entry in woven["x-withheld"]] == ["/internal", "PUT /v1/old/items/{id}"]
    assert door.http.post(f"{door.origin}/v1/mounted/items", json={"name": "a"}).json()["name"] == "a"


def test_a_tag_is_described_by_a_synopsis_and_never_by_the_description(woven):
    described = [{"name": "shop", "description": "Sells things."}, {"name": "old", "description": "Its own words."}]
    assert woven["tags"] == [described[0], {"name": "mounted"}, described[1]]


def test_schemas_of_one_name_are_kept_apart(woven):
    schemas = woven["components"]["schemas"]
    assert schemas["old.Item"] == {"type": ["integer", "null"], "exclusiveMinimum": 2**70}
    assert schemas["shop.Item-Input"]["properties"]["parts"]["items"] == {
        "$ref": "#/components/schemas/shop.Item-Input"
    }


def test_absent_apps_are_named_and_each_request_asks_again(door, woven, old):
    assert {each["app"]: each["reason"] for each in woven["x-unavailable"]} == {
        "hung": "timeout",
        "dead": "unreachable",
    }
    old.on["GET"] = moves.status(200, b"<html>")
    again = door.http.get(f"{door.origin}/v1/openapi.json").json()
    assert [each["app"] for each in again["x-unavailable"]] == ["old", "hung", "dead"]

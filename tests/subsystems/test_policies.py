import re

import pytest

from tests.subsystems.running import answer, refusal

pytestmark = pytest.mark.anyio


async def test_a_probe_sees_two_read_only_tools_with_output_schemas(policies):
    async with policies.client() as client:
        tools = (await client.list_tools()).tools
    assert [tool.name for tool in tools] == ["policies_search", "policies_get"]
    assert all(tool.annotations.read_only_hint and tool.output_schema for tool in tools)


@pytest.mark.parametrize(
    ("arguments", "numbers"),
    [
        ({}, [1001, 1002, 1003, 1004, 1005, 1006]),
        ({"query": "QUENBY"}, [1001, 1002]),
        ({"query": "tobias.wrenfield@example.com"}, [1003]),
        ({"kind": "auto", "status": "active"}, [1001, 1006]),
        ({"query": "nobody"}, []),
    ],
)
async def test_search_applies_every_filter(policies, arguments, numbers):
    async with policies.client("ann") as client:
        found = (await answer(client, "policies_search", **arguments))["policies"]
    assert [policy["policy_number"] for policy in found] == [f"POL-{number}" for number in numbers]


async def test_every_policy_can_be_fetched_and_is_plainly_made_up(policies):
    async with policies.client("ann") as client:
        for policy in (await answer(client, "policies_search"))["policies"]:
            assert await answer(client, "policies_get", policy_number=policy["policy_number"]) == policy
            assert policy["made_up"] is True
            assert policy["holder_email"].endswith("@example.com")
            assert re.search(r"555-01\d\d$", policy["holder_phone"])


async def test_bad_input_names_its_cause(policies):
    async with policies.client("ann") as client:
        assert "there is no policy 'POL-9'" in await refusal(client, "policies_get", policy_number="POL-9")
        assert "'auto', 'home' or 'renters'" in await refusal(client, "policies_search", kind="boat")


async def test_policies_are_not_shown_without_a_caller(policies):
    async with policies.client() as client:
        assert "no valid caller" in await refusal(client, "policies_search")
        assert "no valid caller" in await refusal(client, "policies_get", policy_number="POL-1001")

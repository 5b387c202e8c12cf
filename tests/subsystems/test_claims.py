import asyncio
from unittest.mock import ANY

import pytest

from tests.subsystems.running import answer, refusal

pytestmark = pytest.mark.anyio

FOR_EVERYONE = ["claims_open", "claims_list", "claims_get"]
FOR_STAFF = [*FOR_EVERYONE, "claims_settle"]


async def notices(client, **arguments):
    return [claim["notice"] for claim in (await answer(client, "claims_list", **arguments))["claims"]]


@pytest.mark.parametrize(
    ("identity", "names"),
    [
        ((), FOR_EVERYONE),
        (("ann", "developer,viewer"), FOR_EVERYONE),
        (("ann", "viewer%2Cadmin"), FOR_EVERYONE),
        ((None, "admin"), FOR_EVERYONE),
        (("ann", "admin"), FOR_STAFF),
        (("ann", "viewer,operator"), FOR_STAFF),
        (("ann", "service"), FOR_STAFF),
    ],
)
async def test_only_staff_are_shown_the_tool_that_settles(claims, identity, names):
    async with claims.client(*identity) as client:
        listing = await client.list_tools()
    assert [tool.name for tool in listing.tools] == names
    assert all(tool.output_schema and tool.annotations for tool in listing.tools)
    sent = listing.model_dump(include={"cache_scope", "ttl_ms"}, exclude_unset=True)
    assert sent == {"cache_scope": "private", "ttl_ms": 0}


async def test_an_opened_claim_comes_back_as_given(claims, name):
    given = {
        "notice": " Hail broke Zoë's 'skylight';\n\x00 -- 🌨 ",
        "policy_number": "POL-1002",
        "claimant_name": "null",
        "date_of_loss": "2026-03-14",
    }
    async with claims.client(name) as client:
        claim = await answer(client, "claims_open", **given)
        assert claim == given | {
            "claim_id": "CLM-1",
            "status": "open",
            "opened_by": name,
            "opened_at": ANY,
            "settled_amount": None,
            "settled_by": None,
            "settled_at": None,
        }
        assert await answer(client, "claims_get", claim_id="CLM-1") == claim
        assert await answer(client, "claims_list") == {"claims": [claim], "next_before": None}


async def test_claims_belong_to_the_organisation_or_else_the_caller(claims, name):
    async with claims.client(name, org=name) as member:
        await answer(member, "claims_open", notice="ours")
    async with claims.client(name) as namesake:
        await answer(namesake, "claims_open", notice="mine")
        assert await notices(namesake) == ["mine"]
    async with claims.client("colleague", org=name) as colleague:
        assert await notices(colleague) == ["ours"]
    for outsider in [(name, "admin", f"not-{name}"), (f"org:{name}", "admin")]:
        async with claims.client(*outsider) as client:
            assert await notices(client) == []
            assert "there is no claim CLM-1" in await refusal(client, "claims_get", claim_id="CLM-1")
            assert "there is no claim CLM-1" in await refusal(client, "claims_settle", claim_id="CLM-1", amount="1")


async def test_claims_are_out_of_reach_without_a_caller(claims, name):
    async with claims.client(org=name) as client:
        assert "no valid caller" in await refusal(client, "claims_open", notice="flood")
        assert "no valid caller" in await refusal(client, "claims_list")
        assert "no valid caller" in await refusal(client, "claims_get", claim_id="CLM-1")


async def test_pages_hold_each_claim_once_while_new_ones_arrive(claims, name):
    async with claims.client(name) as client:
        await asyncio.gather(*(answer(client, "claims_open", notice="storm") for _ in range(52)))
        first = await answer(client, "claims_list")
        await answer(client, "claims_open", notice="late")
        second = await answer(client, "claims_list", before=first["next_before"], limit=2)
    assert [claim["claim_id"] for claim in first["claims"]] == [f"CLM-{number}" for number in range(52, 2, -1)]
    assert [claim["claim_id"] for claim in second["claims"]] == ["CLM-2", "CLM-1"]
    assert second["next_before"] is None


@pytest.mark.parametrize(
    ("amount", "kept"), [("0", "0.00"), ("0.29", "0.29"), ("1250.5", "1250.50"), ("999999999999.99", "999999999999.99")]
)
async def test_a_settlement_is_exact_and_touches_one_claim(claims, name, amount, kept):
    async with claims.client(name, "operator") as client:
        await answer(client, "claims_open", notice="fire")
        await answer(client, "claims_open", notice="theft")
        claim = await answer(client, "claims_settle", claim_id="CLM-1", amount=amount)
        assert (claim["status"], claim["settled_amount"], claim["settled_by"]) == ("settled", kept, name)
        assert await notices(client, status="settled") == ["fire"]
        assert await notices(client, status="open") == ["theft"]


async def test_of_many_settlements_at_once_only_one_holds(claims, name):
    async with claims.client(name, "admin") as client:
        await answer(client, "claims_open", notice="fire")
        results = await asyncio.gather(
            *(client.call_tool("claims_settle", {"claim_id": "CLM-1", "amount": str(amount)}) for amount in range(8))
        )
        (settled,) = [result.structured_content for result in results if not result.is_error]
        assert await answer(client, "claims_get", claim_id="CLM-1") == settled
    assert {result.content[0].text for result in results if result.is_error} == {
        f"Error executing tool claims_settle: CLM-1 is already settled, for {settled['settled_amount']}"
    }


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_others_than_staff_cannot_settle_even_their_own_claim(claims, name, mode):
    async with claims.client(name, "developer", mode=mode) as client:
        await answer(client, "claims_open", notice="fire")
        text = await refusal(client, "claims_settle", claim_id="CLM-1", amount="5")
        assert text == "claims_settle needs one of these roles: admin, operator, service"
        assert await notices(client, status="open") == ["fire"]
        assert [tool.name for tool in (await client.list_tools()).tools] == FOR_EVERYONE


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("claims_open", {}, "notice\n  Field required"),
        ("claims_open", {"notice": " \n"}, "must not be blank"),
        ("claims_open", {"notice": "x" * 20_001}, "at most 20000 characters"),
        ("claims_open", {"notice": "x", "policy": "POL-1001"}, "no argument 'policy'; it takes: notice, policy_number"),
        *(
            ("claims_open", {"notice": "x", "date_of_loss": day}, "must be an ISO date")
            for day in ["yesterday", "2026-02-30", "86400", 86400]
        ),
        ("claims_list", {"limit": 101}, "less than or equal to 100"),
        ("claims_list", {"limit": 0}, "greater than or equal to 1"),
        ("claims_list", {"status": "lost"}, "'open' or 'settled'"),
        ("claims_list", {"before": "page two"}, "before\n  String should match"),
        ("claims_get", {"claim_id": "CLM-" + "9" * 30}, "claim_id\n  String should match"),
        ("claims_settle", {"claim_id": "CLM-1", "amount": 0.1}, "amount\n  Input should be a valid string"),
        *(
            ("claims_settle", {"claim_id": "CLM-1", "amount": amount}, "amount\n  String should match")
            for amount in ["-1", "1.005", "NaN", "1e3", "1,000", "9" * 13]
        ),
    ],
)
async def test_bad_input_names_its_cause_and_changes_nothing(claims, name, tool, arguments, cause):
    async with claims.client(name, "admin") as client:
        claim = await answer(client, "claims_open", notice="fire")
        assert cause in await refusal(client, tool, **arguments)
        assert (await answer(client, "claims_list"))["claims"] == [claim]

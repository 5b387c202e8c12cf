"""npm's server-everything, a legacy stdio app, asks the official Python client through the door."""

import asyncio

import pytest

from tests.door import MODERN
from tests.outside import tools

pytestmark = [pytest.mark.outside, pytest.mark.timeout(600), pytest.mark.filterwarnings("ignore:.*deprecated")]

ASKING = {"trigger-elicitation-request", "trigger-sampling-request", "get-roots-list"}


@pytest.fixture(scope="module")
def door(module_door_for):
    command, *arguments = tools.npm_command("mcp-server-everything")
    return module_door_for({"everything": {"command": command, "args": [*arguments, "stdio"], "interactive": True}})


def test_a_client_with_no_capabilities_is_offered_no_tool_that_asks(door):
    names = set(door.names())
    assert ("echo" in names, names & ASKING) == (True, set())


@pytest.mark.parametrize(("mode", "revision"), [("auto", MODERN), ("legacy", "2025-11-25")])
def test_it_elicits_samples_and_reads_roots(door, mode, revision):
    from tests.protocol.official import FIELD, ROOT_URI, SAMPLE, official_client

    async def run():
        async with official_client(door.url, mode, "name") as client:

            async def says(name, **arguments):
                result = await client.call_tool(name, arguments)
                assert not result.is_error, result
                return "\n".join(block.text for block in result.content)

            assert client.protocol_version == revision
            assert {tool.name for tool in (await client.list_tools()).tools} >= ASKING
            assert f"Name: {FIELD}" in await says("trigger-elicitation-request")
            assert SAMPLE in await says("trigger-sampling-request", prompt="What is the answer?")
            assert ROOT_URI in await says("get-roots-list")

    asyncio.run(run())

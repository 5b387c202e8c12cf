"""The official Python client, in both eras and through both doors."""

import asyncio

import pytest

from tests.door import FLEETDOOR, MODERN, environment
from tests.protocol.agent import LEGACY
from tests.protocol.apps import specimen

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")


@pytest.fixture(scope="module")
def door(module_door_for):
    return module_door_for({"new": specimen(prefix="new_"), "old": specimen(LEGACY, "unix-sse", prefix="old_")})


@pytest.mark.parametrize("over", ["http", "stdio"])
@pytest.mark.parametrize(("mode", "revision"), [("auto", MODERN), ("legacy", LEGACY)])
def test_it_lists_calls_and_answers_apps_of_both_eras(door, over, mode, revision):
    from mcp import StdioServerParameters  # slow to import, and every worker collects this module

    from tests.protocol.official import FIELD, ROOT_URI, SAMPLE, official_client

    async def converse(client, app):
        async def answer(kind):
            return (await client.call_tool(f"{app}_ask", {"kind": kind})).structured_content["answers"][0]

        assert (await answer("elicitation"))["content"] == {"answer": FIELD}
        assert (await answer("sampling"))["content"]["text"] == SAMPLE
        assert (await answer("roots"))["roots"] == [{"uri": ROOT_URI}]
        steps = asyncio.Queue()
        await client.call_tool(f"{app}_chatter", {"count": 2}, progress_callback=lambda step, *_: steps.put(step))
        assert [await asyncio.wait_for(steps.get(), 20) for _ in range(2)] == [1, 2]
        assert len((await client.get_prompt(f"{app}_test_prompt_with_image")).messages) == 2

    async def run(server):
        async with official_client(server, mode, "answer") as client:
            assert client.protocol_version == revision
            assert {"new_primes", "old_echo"} <= {tool.name for tool in (await client.list_tools()).tools}
            primes = (await client.call_tool("new_primes")).structured_content
            assert primes == ([2, 3, 5] if revision == MODERN else {"result": [2, 3, 5]})
            assert (await client.read_resource("test://watched-resource")).contents[0].text == "Watch this."
            for app in ("new", "old"):
                await converse(client, app)

    launch = {"args": [*FLEETDOOR[1:], "stdio"], "cwd": door.directory, "env": environment(door.directory)}
    asyncio.run(run(door.url if over == "http" else StdioServerParameters(command=FLEETDOOR[0], **launch)))

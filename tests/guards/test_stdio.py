"""Under `fleetdoor stdio` the caller is the local admin, and the same guards stand."""

import asyncio
import sys

import pytest
from mcp import Client, MCPError, StdioServerParameters, types

from tests.door import environment, write_config
from tests.guards.people import ERAS, KEYS, rows


def talk(directory, dialogue, era="modern", **options):
    async def run():
        arguments = {"args": ["-m", "gateway", "stdio"], "cwd": directory, "env": environment(directory)}
        server = StdioServerParameters(command=sys.executable, **arguments)
        async with Client(server, mode="legacy" if era == "legacy" else "auto", **options) as client:
            return await dialogue(client)

    return asyncio.run(run())


@pytest.mark.parametrize("era", ERAS)
def test_policy_confirm_limits_and_audit_hold_on_stdio(tmp_path, puppet, era):
    app, asked = puppet("read", "erase", "move"), []
    roles = {"admin": {"deny": ["app/erase"], "confirm": ["app/move"]}}
    write_config(tmp_path, {"app": app.config}, auth=KEYS, roles=roles, limits={"rate_limit_rpm": 10})

    async def approve(context, params):
        asked.append(params.message)
        return types.ElicitResult(action="accept")

    async def dialogue(client):
        assert [tool.name for tool in (await client.list_tools()).tools] == ["read", "move"]
        with pytest.raises(MCPError, match="Unknown tool"):
            await client.call_tool("erase", {})
        await client.call_tool("move", {})
        with pytest.raises(MCPError, match="10 requests a minute"):
            for _ in range(12):
                await client.call_tool("read", {})

    talk(tmp_path, dialogue, era, elicitation_callback=approve)
    assert asked == ["Allow app/move?\nArguments: {}"]
    assert rows(tmp_path, "target, outcome", actor="local") == [
        ("app/erase", "denied"),
        ("app/move", "input_required"),
        ("app/move", "ok"),
        *[("app/read", "ok")] * (len(app.received("tools/call")) - 1),
        ("", "rate_limited"),
    ]


@pytest.mark.parametrize(("roles", "sees"), [({}, True), ({"admin": {"trusted": False}}, False)])
def test_the_local_admin_sees_personal_data_unless_its_role_is_untrusted(tmp_path, puppet, door_for, roles, sees):
    apps, arguments = {"app": puppet("echo").config}, {"to": "dana@example.com"}
    write_config(tmp_path, apps, roles=roles)
    over_stdio = talk(tmp_path, lambda client: client.call_tool("echo", arguments)).structured_content
    over_http = door_for(apps, roles=roles).call("echo", arguments)["structuredContent"]
    assert [result["arguments"] == arguments for result in (over_stdio, over_http)] == [sees, sees]

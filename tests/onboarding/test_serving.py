"""Each client's file, in front of running servers."""

import json
import subprocess
from contextlib import ExitStack

import pytest

from gateway.config.clients.known import CLIENTS
from tests.door import ANSWERED, ROOT, UNAVAILABLE, Door, environment
from tests.onboarding.machine import SECRET, SPECIMEN
from tests.outside import tools

ON_STDIO = ["/usr/bin/env", f"PYTHONPATH={ROOT}", *SPECIMEN, "--era", "both", "--transport", "stdio"]


@pytest.fixture(scope="module")
def remote():
    argv = [*SPECIMEN, "--era", "both", "--transport", "http", "--port", "0"]
    with subprocess.Popen(argv, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        yield f"http://127.0.0.1:{int(process.stdout.readline())}/mcp"
        process.kill()


@pytest.fixture(scope="module")
def real_servers():
    """Installed before `machine` moves the home, where the package managers' settings are."""
    return {
        "get_current_time": [str(tools.pypi_server("mcp-server-time"))],
        "read_graph": tools.npm_command("mcp-server-memory"),
    }


def ask(machine, argv, *requests):
    """The results from a door on stdio."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(argv, cwd=machine.project, env=environment(machine.home), **pipes) as door:
        results = []
        for method, params in requests:
            print(
                json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=door.stdin, flush=True
            )
            results.append(json.loads(door.stdout.readline())["result"])
        return results


def stdio(file):
    return [SPECIMEN[0], "-m", "gateway", "stdio", str(file)]


@pytest.mark.parametrize("client", CLIENTS)
def test_each_clients_file_serves_a_started_server_and_a_remote_one(machine, remote, client):
    file = machine.sample(
        client, ["sh", "-c", 'printenv TOKEN LEVEL > "$0"; exec "$@"', str(machine.home / "seen"), *ON_STDIO], remote
    )
    (listed,) = ask(machine, stdio(file), ("tools/list", {}))
    assert list(listed["_meta"][ANSWERED]) == ["local", "remote"]
    assert UNAVAILABLE not in listed["_meta"]
    assert (machine.home / "seen").read_text().split() == [SECRET, "3"]


@pytest.mark.outside
@pytest.mark.parametrize("client", CLIENTS)
def test_each_clients_file_serves_published_servers(real_servers, machine, remote, client):
    for tool, arguments in (("get_current_time", {"timezone": "UTC"}), ("read_graph", {})):
        file = machine.sample(client, real_servers[tool], remote)
        requests = [
            ("tools/call", {"name": name, "arguments": given}) for name, given in ((tool, arguments), ("whoami", {}))
        ]
        called, who = ask(machine, stdio(file), *requests)
        assert json.loads(called["content"][0]["text"]).keys() & {"timezone", "entities"}
        assert who["structuredContent"]["headers"]["authorization"] == f"Bearer {SECRET}"


def test_a_bad_entry_takes_down_only_its_own_app(machine, remote):
    servers = {"unset": {"command": "x", "env": {"K": "${SAMPLE_UNSET}"}}, "odd": 7, "Café notes": {"url": remote}}
    file = machine.write("mcp.json", {"mcpServers": servers})
    with ExitStack() as stack:
        door = Door(machine.project, file, "--listen", "127.0.0.1:0")
        stack.callback(door.stop)
        meta = json.loads(door.command("tools", "--json").stdout)["_meta"]
    assert list(meta[ANSWERED]) == ["Café notes"]
    assert [(each["app"], each["reason"]) for each in meta[UNAVAILABLE]] == [
        ("unset", "misconfigured"),
        ("odd", "misconfigured"),
    ]
    checked = machine.run("check", file)
    assert checked.returncode == 2
    assert "mcpServers.unset: env.K: the variable SAMPLE_UNSET is not set" in checked.stderr


def test_what_connect_prints_starts_a_door_on_the_file_that_holds_it(machine, remote):
    file = machine.write(machine.user_file("claude-desktop"), {"mcpServers": {"remote": {"url": remote}}})
    assert machine.run("init").returncode == 0
    pasted = json.loads(machine.run("connect", "claude-desktop").stdout)["mcpServers"]
    machine.write(file, {"mcpServers": {"remote": {"url": remote}} | pasted})
    machine.project = machine.home  # a desktop client starts it anywhere
    (listed,) = ask(machine, [pasted["fleetdoor"]["command"], *pasted["fleetdoor"]["args"]], ("tools/list", {}))
    assert list(listed["_meta"][ANSWERED]) == ["remote"]
    assert UNAVAILABLE not in listed["_meta"]


def test_a_clients_tool_filters_hold_at_the_door(machine, remote):
    entry = {"httpUrl": remote, "includeTools": ["echo", "whoami", "gr*"], "excludeTools": ["whoami"]}
    file = machine.write(".gemini/settings.json", {"mcpServers": {"remote": entry}})
    (listed,) = ask(machine, stdio(file), ("tools/list", {}))
    assert [tool["name"] for tool in listed["tools"]] == ["echo"]

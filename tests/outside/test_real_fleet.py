"""Both official clients, through one door, in front of the demo apps and other people's servers."""

import asyncio
import json
import os
import subprocess
from pathlib import Path

import mcp
import pytest

from tests.door import ANSWERED, MODERN, ROOT, WITHHELD
from tests.federation.reading import names, outages
from tests.outside import tools
from tests.puppet import Puppet

pytestmark = [pytest.mark.outside, pytest.mark.timeout(600)]


def stdio(command, *arguments, **env):
    return {"command": str(command), "args": list(map(str, arguments)), "env": env}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    (folder / "note.txt").write_text("a note on disk")
    subprocess.run(["git", "init", "--quiet", folder], check=True)
    return folder


@pytest.fixture(scope="module")
def servers(folder):
    return {
        "filesystem": stdio(*tools.npm_command("mcp-server-filesystem"), folder),
        "memory": stdio(*tools.npm_command("mcp-server-memory"), MEMORY_FILE_PATH=str(folder / "memory.jsonl")),
        "everything": stdio(*tools.npm_command("mcp-server-everything")),
        "time": stdio(tools.pypi_server("mcp-server-time"), "--local-timezone", "UTC"),
        "git": stdio(tools.pypi_server("mcp-server-git")),
    }


@pytest.fixture(scope="module")
def dead():
    with Puppet("revived", transport="tcp", listening=False) as app:
        yield app


@pytest.fixture(scope="module")
def door(module_door_for, servers, dead):
    demo = {name: {"run": ["python", "-m", f"subsystems.{name}"], "cwd": ROOT} for name in ("policies", "claims")}
    return module_door_for(demo | servers | {"dead": dead.config}, server={"start_wait": 90, "list_timeout": 30})


@pytest.fixture(scope="module")
def expected_names(servers):
    """Each server is asked directly, so that the door's list is compared with something that it did not make."""

    async def ask(server):
        async with mcp.Client(mcp.StdioServerParameters(**server), mode="legacy") as client:
            return [tool.name for tool in (await client.list_tools()).tools]

    demo = ["policies_search", "policies_get", "claims_open", "claims_list", "claims_get", "claims_settle"]
    return demo + [name for server in servers.values() for name in asyncio.run(ask(server))]


def dialogue(folder, word):
    """(tool, arguments, what its text must hold)"""
    entity = {"name": word, "entityType": "test", "observations": ["seen by " + word]}
    zones = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    return [
        ("policies_get", {"policy_number": "POL-1001"}, "POL-1001"),
        ("claims_open", {"notice": f"Hail broke the {word} window."}, f"the {word} window"),
        ("claims_list", {}, f"the {word} window"),
        ("read_text_file", {"path": str(folder / "note.txt")}, "a note on disk"),
        ("create_entities", {"entities": [entity]}, word),
        ("open_nodes", {"names": [word]}, "seen by " + word),
        ("get-sum", {"a": 40, "b": 2}, "42"),
        ("convert_time", zones, "T21:00:00+09:00"),
        ("git_status", {"repo_path": str(folder)}, "note.txt"),
    ]


def python_client(url, calls):
    def plain(model):
        return model.model_dump(mode="json", by_alias=True, exclude_none=True)

    async def talk():
        async with mcp.Client(url) as client:
            listed = plain(await client.list_tools())
            results = [plain(await client.call_tool(**call)) for call in calls]
            return {"revision": client.protocol_version, "listed": listed, "results": results}

    return asyncio.run(talk())


def typescript_client(url, calls):
    argv = [tools.node(), Path(__file__).with_name("legacy_client.cjs"), url, json.dumps(calls)]
    env = os.environ | {"NODE_PATH": str(tools.node_modules())}
    done = subprocess.run(argv, env=env, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(("client", "revision"), [(python_client, MODERN), (typescript_client, "2025-11-25")])
def test_an_official_client_lists_and_calls_the_whole_fleet(door, folder, servers, expected_names, client, revision):
    steps = dialogue(folder, client.__name__)
    heard = client(door.url, [{"name": name, "arguments": arguments} for name, arguments, _ in steps])
    listed = heard["listed"]
    assert (heard["revision"], names(listed), outages(listed)) == (revision, expected_names, {"dead": "unreachable"})
    assert (list(listed["_meta"][ANSWERED]), listed["_meta"].get(WITHHELD)) == (["policies", "claims", *servers], None)
    for (_, _, words), result in zip(steps, heard["results"], strict=True):
        assert not result.get("isError"), result
        assert words in result["content"][0]["text"]


def test_the_gate_names_the_dead_app_and_passes_once_it_is_up(door, dead):
    failed = door.command("gate", door.url)
    assert (failed.returncode, failed.stdout.splitlines()[-1]) == (1, "FAIL: dead")
    dead.start()
    try:
        passed = door.command(
            "gate", door.url, "--expect", "policies,claims,filesystem,memory,everything,time,git,dead"
        )
    finally:
        dead.stop()
    assert passed.returncode == 0, passed.stdout

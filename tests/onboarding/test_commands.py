"""`init` and `connect`."""

import json
import tomllib

import pytest
from typer.testing import CliRunner

from gateway.cli import app
from gateway.config.clients.known import CLIENTS
from gateway.config.load import load
from tests.onboarding.machine import SECRET

URL = "http://127.0.0.1:8200/v1/mcp"


def connect(*arguments):
    return CliRunner().invoke(app, ["connect", *arguments], catch_exceptions=False).stdout


def test_init_includes_every_clients_file_and_copies_and_changes_nothing(machine):
    files = [machine.sample(client, [f"server-of-{client}"]) for client in CLIENTS]
    files.insert(0, machine.write(".mcp.json", {"mcpServers": {"ours": {"command": "x", "env": {"KEY": SECRET}}}}))
    machine.write(".zed/settings.json", {"theme": "no servers"})
    machine.write(".cursor/mcp.json", "{broken")
    before = [file.read_bytes() for file in files]
    done = machine.run("init")
    config = load(None)
    assert (done.returncode, config.problems) == (0, {})
    assert list(config.apps) == ["ours", "local", "remote", *(f"local@{client}" for client in list(CLIENTS)[1:])]
    assert [(machine.project / file.replace("~", str(machine.home))) for file in config.include] == files
    assert ".cursor/mcp.json: is not valid JSON" in done.stderr
    assert SECRET not in config.path.read_text() + done.stdout + done.stderr
    assert [file.read_bytes() for file in files] == before


def test_init_writes_a_valid_config_from_nothing_and_never_overwrites(machine):
    assert machine.run("init").returncode == 0
    assert load(None).apps == {}
    path = machine.write("fleetdoor.toml", "# mine")
    again = machine.run("init")
    assert (again.returncode, path.read_text()) == (2, "# mine")
    assert "exists" in again.stderr


@pytest.mark.parametrize(
    ("client", "root", "entry", "key"),
    [
        ("claude-code", "mcpServers", {"type": "http", "url": URL}, "${FLEETDOOR_KEY}"),
        ("cursor", "mcpServers", {"url": URL}, "${env:FLEETDOOR_KEY}"),
        ("vscode", "servers", {"type": "http", "url": URL}, "${env:FLEETDOOR_KEY}"),
        ("gemini", "mcpServers", {"httpUrl": URL}, "${FLEETDOOR_KEY}"),
        ("windsurf", "mcpServers", {"serverUrl": URL}, "${env:FLEETDOOR_KEY}"),
        ("zed", "context_servers", {"url": URL}, "PASTE-YOUR-KEY"),
    ],
)
def test_connect_prints_each_clients_own_spelling(machine, client, root, entry, key):
    assert json.loads(connect(client)) == {root: {"fleetdoor": entry | {"headers": {"Authorization": f"Bearer {key}"}}}}


def test_connect_prints_toml_for_codex(machine):
    entry = {"url": URL, "bearer_token_env_var": "FLEETDOOR_KEY", "startup_timeout_sec": 30}
    assert tomllib.loads(connect("codex")) == {"mcp_servers": {"fleetdoor": entry}}


def test_connect_follows_the_configs_address_auth_and_views(machine):
    machine.write(
        "fleetdoor.toml", 'server = { listen = "[::1]:9", base_path = "/m" }\nauth.mode = "none"\n[views.ide]'
    )
    assert json.loads(connect("cursor", "--view", "ide")) == {
        "mcpServers": {"fleetdoor": {"url": "http://[::1]:9/m/ide"}}
    }


@pytest.mark.parametrize("options", [[], ["--stdio"]])
@pytest.mark.parametrize("client", CLIENTS)
def test_the_door_skips_whatever_connect_printed(machine, client, options):
    file = machine.user_file(client)
    machine.write("fleetdoor.toml", "")
    machine.write(file, connect(client, *options))
    config = machine.load(f'include = ["{file}"]', "fleetdoor.toml")
    assert (config.apps, config.disabled) == ({}, {"fleetdoor"})


@pytest.mark.parametrize(
    ("arguments", "error"),
    [(["curser"], "did you mean 'cursor'?"), (["zed", "--stdio"], "there is no fleetdoor.toml")],
)
def test_connect_prints_no_snippet_that_cannot_work(machine, arguments, error):
    done = machine.run("connect", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert error in done.stderr

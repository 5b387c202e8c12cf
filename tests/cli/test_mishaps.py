"""Commands and doors when the user's surroundings go wrong."""

import json
import os
import pty
import subprocess

import pytest

from tests.door import ANSWERED, FLEETDOOR, environment, eventually, fleetdoor, write_config
from tests.puppet import moves


def test_a_door_stops_when_its_terminal_closes(tmp_path):
    write_config(tmp_path, {})
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    argv, env = [*FLEETDOOR, "serve"], environment(tmp_path)
    with subprocess.Popen(argv, cwd=tmp_path, env=env, preexec_fn=lambda: os.login_tty(0), **streams) as door:
        try:
            os.close(theirs)
            shown = b""
            while b"Paste" not in shown:
                shown += os.read(ours, 4096)
            os.close(ours)
            assert door.wait(20) == 0
        finally:
            door.kill()


def test_a_second_door_takes_the_admin_socket_over_when_the_first_stops(puppet, door_for):
    first = door_for({"app": puppet("t").config})
    second = door_for({"app": puppet("t").config}, directory=first.directory)
    first.stop()
    eventually(lambda: second.command("gate").returncode == 0)


def test_a_mistake_in_an_apps_table_stops_neither_a_revocation_nor_the_gate(puppet, door_for):
    apps = {"app": puppet("t").config}
    door = door_for(apps, auth={"mode": "keys"})
    leaked = door.client(key=door.command("keys", "create", "leaked", "--role", "admin").stdout.strip())
    assert leaked.names() == ["t"]
    write_config(door.directory, apps | {"half": {"comand": "x"}}, auth={"mode": "keys"})
    for words in (("keys", "revoke", "leaked"), ("gate",), ("audit", "verify")):
        assert door.command(*words).returncode == 0, words
    eventually(lambda: leaked.post("tools/list").status_code == 401)


@pytest.mark.parametrize(
    ("apps", "server", "named"),
    [
        ({"a": {"command": "tool --token SECRET"}}, {}, "apps.a.command"),
        ({}, {"tls": {"cert": "fleetdoor.toml", "key": "fleetdoor.toml"}}, "server.tls"),
        ({}, {"state_dir": "fleetdoor.toml"}, "server.state_dir"),
        ({}, {"base_path": "/console"}, "server.base_path"),
    ],
)
def test_check_refuses_what_could_not_be_served(tmp_path, apps, server, named):
    write_config(tmp_path, apps, server)
    done = fleetdoor(tmp_path, "check")
    assert (done.returncode, named in done.stderr, "SECRET" in done.stderr) == (2, True, False)


def test_an_oidc_table_may_stay_while_the_mode_is_keys(door_for):
    door = door_for({}, auth={"mode": "keys", "oidc": {"issuer": "https://id.example.com", "audience": "door"}})
    assert "authorization_servers" not in door.http.get(f"{door.origin}/.well-known/oauth-protected-resource").json()


def test_a_web_service_with_a_prefix_and_no_mcp_route_has_answered(puppet, door_for):
    app = puppet()
    for method in ("server/discover", "initialize"):
        app.on[method] = moves.status(404, b'{"detail": "Not Found"}')
    door = door_for({"site": app.config | {"http_prefix": "/site"}, "mistaken": app.config})
    assert door.list()["_meta"][ANSWERED] == {"site": 0}


def test_call_prints_an_error_as_json_too(door_for):
    done = door_for({}).command("call", "nope", "--json")
    assert (done.returncode, json.loads(done.stdout)) == (
        1,
        {"error": {"code": -32602, "message": "Unknown tool: nope"}},
    )

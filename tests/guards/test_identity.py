import json
import os
import pty
import re
import select
import socket
import stat
import subprocess
import time
from contextlib import contextmanager

import httpx
import pytest

from tests.door import FLEETDOOR, Client, Door, environment, eventually, fleetdoor, toml
from tests.guards.people import ERAS, KEYS, Person, asked_by, database, specimen, state_of, stored_bytes
from tests.puppet import moves

PROMISED = 2  # seconds from a revocation to its effect
KEY = re.compile(r"fd_\w{40,}")


@pytest.fixture(scope="module")
def app(module_puppet):
    return module_puppet("echo")


@pytest.fixture(scope="module")
def door(module_door_for, app):
    return module_door_for({"app": app.config, "specimen": specimen("modern", prefix="s_", lazy=True)}, auth=KEYS)


def config_without_auth(directory, app):
    server = toml({"listen": "127.0.0.1:0", "state_dir": "state"})
    (directory / "fleetdoor.toml").write_text(f"server = {server}\napps = {toml({'app': app.config})}\n")


@contextmanager
def on_a_terminal(directory):
    """Starts a door, and gives what it shows up to the end of its advice."""
    screen, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with subprocess.Popen([*FLEETDOOR, "serve"], cwd=directory, env=environment(directory), **streams) as process:
        try:
            shown = ""
            while not re.search(r"mcpServers.*\n\s*\n.+\n", shown):
                assert select.select([screen], [], [], 60)[0], shown
                shown += os.read(screen, 65536).decode()
            yield shown
        finally:
            process.kill()
            os.close(screen)
            os.close(terminal)


def test_a_first_start_on_a_terminal_shows_an_admin_key_once(tmp_path, app):
    config_without_auth(tmp_path, app)
    with on_a_terminal(tmp_path) as shown:
        (entry,) = json.loads(re.search(r'{"mcpServers.*}', shown)[0])["mcpServers"].values()
        assert Client(entry["url"], headers=entry["headers"]).names() == ["echo"]
        assert app.received("tools/list")[-1].headers["x-user-roles"] == "admin"
    (key,) = KEY.findall(shown)
    assert key.encode() not in stored_bytes(tmp_path)
    with on_a_terminal(tmp_path) as shown:
        assert not KEY.search(shown)
    with state_of(tmp_path) as state:
        assert len(state.keys.all()) == 1


def test_a_first_start_elsewhere_wants_keys_and_logs_the_command_that_makes_one(tmp_path, app):
    config_without_auth(tmp_path, app)
    door = Door(tmp_path)
    try:
        (advice,) = eventually(lambda: door.logged("there is no key yet; make one"))
        assert door.post("tools/list").status_code == 401
        made = door.command(*advice["command"].replace("NAME", "first").split()[1:])
        assert KEY.fullmatch(made.stdout.removesuffix("\n"))
        assert door.client(key=made.stdout.strip()).names() == ["echo"]
        assert not KEY.search(door.output)
    finally:
        door.stop()


def test_local_commands_need_no_key_and_go_through_a_private_socket(door):
    assert json.loads(door.command("call", "echo", "--json").stdout)["structuredContent"]["name"] == "echo"
    state = door.directory / "state"
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in (state, *state.iterdir())}
    assert modes.pop("state") == 0o700
    assert {modes[name] for name in ("door.sock", "secret", "fleetdoor.db", "fleetdoor.db-wal")} == {0o600}


def test_an_app_learns_the_keys_name_role_and_organisation_and_never_the_key(door, app):
    forged = {"X-User-Id": "root", "X-User-Roles": "admin", "X-Org-Id": "other"}
    person = Person(door, org="acme", headers=forged)
    person.call("echo")
    request = app.received("tools/call")[-1]
    told = [(name, value) for name, value in request.header_pairs if name in map(str.lower, forged)]
    assert sorted(told) == [("x-org-id", "acme"), ("x-user-id", person.name), ("x-user-roles", "developer")]
    assert person.key not in str([request.header_pairs for request in app.requests]) + door.output
    assert person.key.encode() not in stored_bytes(door.directory)


def test_a_key_counts_only_as_a_bearer_token(door):
    key = Person(door).key
    with state_of(door.directory) as state:
        stored = state.keys.all()[-1].hash
    for header in (key, f"Basic {key}", "Bearer", f"Bearer {key}x", f"Bearer {key[:-1]}", f"Bearer {stored}"):
        assert door.post("tools/list", headers={"Authorization": header}).status_code == 401, header
    assert door.post("tools/list", headers={"Authorization": b"Bearer \xff\xfe"}).status_code == 401
    assert door.http.post(f"{door.url}?access_token={key}", json={}).status_code == 401
    assert door.http.post(door.url, headers=[("Authorization", f"Bearer {k}") for k in ("x", key)]).status_code == 400
    assert door.post("server/discover", headers={"Authorization": f"bearer {key}"}).status_code == 200


def test_the_revoke_command_stops_that_key_alone(door):
    leaver, stayer = Person(door), Person(door)
    leaver.call("echo")
    assert door.command("keys", "revoke", leaver.name).returncode == 0
    eventually(lambda: leaver.post("server/discover").status_code == 401, timeout=PROMISED)
    assert stayer.call("echo")["structuredContent"]["name"] == "echo"


@pytest.mark.parametrize("era", ERAS)
def test_revoking_a_key_ends_its_streams_and_calls(door, app, era):
    leaver, stayer = Person(door, era=era), Person(door, era=era)
    leaver.call("echo")
    app.on["tools/call"] = hold = moves.Hold()
    try:
        doomed, spared = [leaver.listen(), leaver.start_call("echo")], stayer.listen()
        hold.wait_reached()
        assert not any(stream.ended.is_set() for stream in doomed)
        leaver.revoke()
        eventually(lambda: all(stream.ended.is_set() for stream in doomed), timeout=PROMISED)
    finally:
        del app.on["tools/call"]
        hold.release()
    assert doomed[1].response.status_code == 401
    assert not spared.ended.is_set()
    assert leaver.events()[-1] == ("tool_invocation", "tools/call", "app/echo", "cancelled")


@pytest.mark.parametrize("era", ERAS)
def test_revoking_a_key_ends_its_subscriptions_at_the_app(door, era):
    person, admin, uri = Person(door, era=era), Person(door, "admin"), f"test://template/{era}/data"
    person.listen(resourceSubscriptions=[uri])
    if era == "legacy":
        person.result("resources/subscribe", {"uri": uri})

    def followers():
        return admin.call("s_announce", {"what": "updated", "uri": uri})["structuredContent"]["told"]

    eventually(followers)
    person.revoke()
    eventually(lambda: not followers(), timeout=PROMISED + 1)


@pytest.mark.parametrize("era", ERAS)
def test_a_stream_ends_when_its_key_expires(door, era):
    began = time.time()
    stream = Person(door, era=era, life=2).listen()
    assert stream.response.status_code == 200
    assert stream.ended.wait(2 + PROMISED)
    assert time.time() - began >= 2


def test_a_request_whose_body_comes_after_the_revocation_does_not_run(door, app):
    person = Person(door)
    person.call("echo")
    body = b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo"}}'
    url = httpx.URL(door.url)
    head = f"POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {person.key}\r\nExpect: 100-continue\r\n"
    with socket.create_connection((url.host, url.port), timeout=20) as connection:
        connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode())
        assert connection.recv(1000).startswith(b"HTTP/1.1 100")
        person.revoke()
        eventually(lambda: person.post("server/discover").status_code == 401)
        connection.sendall(body)
        assert connection.recv(1000).startswith(b"HTTP/1.1 401")
    assert [request.method for request in asked_by(app, person)].count("tools/call") == 1


def test_a_session_serves_only_the_caller_that_opened_it(door):
    owner, other = Person(door, era="legacy"), Person(door, "admin", era="bare")
    session = {"Mcp-Session-Id": owner.http.headers["Mcp-Session-Id"]}
    assert other.post("ping", headers=session).status_code == 404
    assert other.http.delete(door.url, headers=session).status_code == 404
    assert door.client(modern=False).post("ping", headers=session).status_code == 401
    assert owner.result("ping") == {}


def test_keys_are_refused_while_revocations_cannot_be_read(door_for):
    door = door_for({}, auth=KEYS)
    person = Person(door, "admin")
    person.list()
    with database(door.directory) as connection:
        connection.execute("ALTER TABLE counters RENAME TO lost")
        eventually(lambda: door.logged("keys cannot be read, and are refused until they can"), timeout=30)
        assert person.post("tools/list").status_code == 503
        connection.execute("ALTER TABLE lost RENAME TO counters")
    eventually(lambda: person.post("tools/list").status_code == 200)


def test_without_authentication_the_caller_is_a_local_admin_and_proxies_are_refused(door_for, puppet):
    app = puppet("echo")
    door = door_for({"app": app.config}, server={"trusted_proxies": ["127.0.0.1"]})
    assert door.call("echo", {"to": "dana@example.com"})["structuredContent"]["arguments"] == {"to": "dana@example.com"}
    headers = app.received("tools/call")[0].headers
    assert (headers["x-user-id"], headers["x-user-roles"]) == ("local", "admin")
    for sign in ({"Forwarded": "for=127.0.0.2"}, {"X-Forwarded-For": "127.0.0.1"}, {"X-Forwarded-For": ""}):
        assert door.post("tools/call", {"name": "echo"}, headers=sign).status_code == 403
        assert door.http.get(door.origin + "/v1/audit", headers=sign).status_code == 403
    assert len(app.received("tools/call")) == 1


def test_no_authentication_is_refused_beyond_loopback(tmp_path):
    (tmp_path / "fleetdoor.toml").write_text('server.listen = "0.0.0.0:8200"\nauth.mode = "none"\n')
    checked = fleetdoor(tmp_path, "check")
    assert (checked.returncode, "auth.mode" in checked.stderr) == (2, True)

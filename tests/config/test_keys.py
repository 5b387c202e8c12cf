"""The keys whose effect no test of another folder shows."""

import stat
from concurrent.futures import ThreadPoolExecutor

import httpx

from gateway.config.load import load
from tests.door import ANSWERED, ROOT, UNAVAILABLE, Door, eventually, fleetdoor, write_config
from tests.federation.reading import may_have_run, names, outages
from tests.puppet import moves


def test_the_defaults_are_the_documented_ones(tmp_path):
    (tmp_path / "empty.toml").touch()
    server = load(tmp_path / "empty.toml").server
    expected = {"listen": "127.0.0.1:8200", "base_path": "/v1/mcp", "list_timeout": 5, "start_wait": 25}
    expected |= {"start_timeout": 120, "call_timeout": 300, "max_body_size": 10485760, "session_keep_alive_secs": 1800}
    assert {key: getattr(server, key) for key in expected} == expected


def test_base_path_and_allowed_hosts_replace_the_defaults(door_for):
    door = door_for({}, server={"base_path": "/agents/", "allowed_hosts": ["Door.example.com"]})

    def status(path, host):
        request = door.request("tools/list", headers={"Host": host}) | {"url": door.origin + path}
        return door.http.post(**request).status_code

    assert [status(path, "door.example.com:8443") for path in ("/agents", "/mcp", "/v1/mcp")] == [200, 200, 404]
    assert [status("/agents", host) for host in ("localhost", "x.door.example.com")] == [403, 403]


def test_relative_paths_count_from_the_file(puppet, tmp_path):
    folder, app, placed = tmp_path / "etc", puppet("a", transport="stdio"), puppet("b")
    (folder / "work").mkdir(parents=True)
    (folder / "b.sock").symlink_to(placed.address)
    apps = {
        "a": app.config | {"cwd": "work", "args": [*app.config["args"], 80, "two words"]},
        "b": {"socket": "b.sock"},
    }
    config = write_config(folder, apps, {"listen": "unix:public.sock", "state_dir": "var"})
    door = Door(tmp_path, config)
    try:
        with httpx.Client(transport=httpx.HTTPTransport(uds=str(folder / "public.sock"))) as client:
            listed = client.post(**door.request("tools/list") | {"url": "http://any/v1/mcp"}).json()["result"]
        assert names(listed) == ["a", "b"]
        assert (app.processes[0].cwd, app.processes[0].args) == (str(folder / "work"), ["80", "two words"])
        modes = [stat.S_IMODE((folder / name).stat().st_mode) for name in ("public.sock", "var", "var/door.sock")]
        assert modes == [0o600, 0o700, 0o600]
        assert fleetdoor(tmp_path, "gate", "--config", config).returncode == 0
    finally:
        door.stop()
    assert not (folder / "public.sock").exists()


def test_headers_forward_headers_and_identity(puppet, door_for):
    remote, trusted, local = puppet("r", transport="tcp"), puppet("t", transport="tcp", era="legacy"), puppet("l")
    headers = {"Authorization": "Bearer ${TOKEN}", "X-Region": "${NOT_SET_ANYWHERE:-eu}", "X-Empty": "${EMPTY:-none}"}
    apps = {
        "remote": {"url": remote.config["url"] + "?v=2", "headers": headers, "forward_headers": ["X-Tenant"]},
        "trusted": trusted.config | {"identity": True, "forward_headers": ["X-Tenant"]},
        "local": local.config | {"identity": False},
    }
    door = door_for(apps, env={"TOKEN": "own", "EMPTY": ""})
    for name in "rtl":
        door.call(
            name, headers={"Authorization": "Bearer client", "x-tenant": "acme", "X-Other": "1", "X-Region": "us"}
        )

    def seen(app):
        return sorted(pair for pair in app.requests[-1].header_pairs if pair[0].startswith(("x-", "authorization")))

    assert seen(remote) == [
        ("authorization", "Bearer own"),
        ("x-empty", "none"),
        ("x-region", "eu"),
        ("x-tenant", "acme"),
    ]
    assert seen(trusted) == [("x-tenant", "acme"), ("x-user-id", "local"), ("x-user-roles", "admin")]
    assert seen(local) == []
    assert remote.requests[-1].target == "/mcp?v=2"


def test_a_disabled_app_is_left_out_and_one_that_lacks_a_variable_is_named(puppet, door_for):
    off, lacking = puppet("o", transport="stdio"), {"command": "x", "env": {"KEY": "${NOT_SET_ANYWHERE}"}}
    apps = {"off": off.config | {"disabled": True}, "lacking": lacking, "off too": lacking | {"disabled": True}}
    door = door_for(apps | {"on": puppet("t").config})
    listed = door.list()
    assert (listed["_meta"][ANSWERED], outages(listed), off.processes) == ({"on": 1}, {"lacking": "misconfigured"}, [])
    assert "NOT_SET_ANYWHERE" in listed["_meta"][UNAVAILABLE][0]["error"]
    checked = door.command("check")
    assert (checked.returncode, "apps.lacking.env.KEY" in checked.stderr) == (2, True)


def test_an_apps_own_times_override_the_servers(puppet, door_for):
    lister, caller, starter = puppet("l"), puppet("c"), puppet(launched=True)
    lister.on["tools/list"] = caller.on["tools/call"] = moves.hang
    starter.on_start = moves.Hold()
    apps = {
        "lister": lister.config | {"list_timeout": 0.1},
        "caller": caller.config | {"call_timeout": 0.1},
        "starter": starter.config | {"start_wait": 0.1},
    }
    door = door_for(apps, server=dict.fromkeys(["list_timeout", "call_timeout", "start_wait", "start_timeout"], 1000))
    assert outages(door.list()) == {"lister": "timeout", "starter": "starting"}
    assert may_have_run(door.call("c"), "caller")


def test_type_sse_reaches_an_app_on_the_old_transport(door_for):
    run = ["python", "-m", "tests.specimen", "--era", "legacy", "--transport", "sse"]
    door = door_for({"old": {"run": run, "cwd": ROOT, "type": "sse"}})
    assert door.call("echo", {"n": 1})["structuredContent"] == {"n": 1}


def test_an_interactive_app_learns_the_callers_capabilities_in_a_process_of_its_own(puppet, door_for):
    app = puppet("t", transport="stdio", era="legacy")
    door_for({"app": app.config | {"interactive": True}}).client(capabilities={"elicitation": {}}).call("t")
    told = {request.connection: request.params["capabilities"] for request in app.received("initialize")}
    assert list(told.values()) == [{}, {"elicitation": {}}]
    assert told[app.received("tools/call")[0].connection] == {"elicitation": {}}


def test_question_timeout_ends_a_call_whose_question_nobody_answers(puppet, door_for):
    app = puppet("t", era="legacy")
    question = b'data: {"jsonrpc":"2.0","id":"q","method":"elicitation/create","params":{"message":"Sure?"}}\n\n'
    app.on["tools/call"] = lambda request: request.stream([question], end=False) or moves.hang(request)
    client = door_for({"app": app.config}, server={"question_timeout": 0.2}).client(capabilities={"elicitation": {}})
    params = {"name": "t"}
    asked = client.result("tools/call", params)
    (cancelled,) = eventually(lambda: app.received("notifications/cancelled"))
    assert cancelled.params["requestId"] == app.received("tools/call")[0].id
    answers = {key: {"action": "accept", "content": {"answer": "yes"}} for key in asked["inputRequests"]}
    late = client.error("tools/call", params | {"requestState": asked["requestState"], "inputResponses": answers})
    assert late["code"] == -32602


def open_session(client):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "c", "version": "1"}}
    session = client.post("initialize", hello).headers.get("mcp-session-id")
    return session and {"Mcp-Session-Id": session, "MCP-Protocol-Version": "2025-06-18"}


def test_max_sessions_bounds_the_sessions_that_live(door_for):
    client = door_for({}, server={"max_sessions": 2}).client(modern=False)
    sessions = [open_session(client) for _ in range(4)]
    assert [client.post("ping", headers=session).status_code for session in sessions if session].count(200) == 2


def test_session_keep_alive_secs_ends_idle_sessions_on_both_sides(puppet, door_for):
    app = puppet("t", era="legacy")
    client = door_for({"app": app.config}, server={"session_keep_alive_secs": 0.5}).client(modern=False)
    session = open_session(client)
    client.call("t", headers=session)
    for round_ in (1, 2):  # the app's sessions tell the time, so that polling does not keep the client's alive
        client.call("t")
        eventually(lambda round_=round_: len(app.received("DELETE")) >= round_)
    assert (
        app.received("DELETE")[0].headers["mcp-session-id"] == app.received("tools/call")[0].headers["mcp-session-id"]
    )
    assert client.post("ping", headers=session).status_code == 404


def test_a_session_with_a_call_in_flight_is_not_idle(puppet, door_for):
    app = puppet("t", era="legacy")
    app.on["tools/call"] = hold = moves.Hold(app.behave)
    door = door_for({"app": app.config}, server={"session_keep_alive_secs": 0.3})
    with ThreadPoolExecutor() as pool:
        call = pool.submit(door.call, "t")
        hold.wait_reached()
        door.client(capabilities={"sampling": {}}).list()
        ended = eventually(lambda: app.received("DELETE"))
        hold.release()
        assert call.result()["structuredContent"]["name"] == "t"
    assert ended[0].headers["mcp-session-id"] != app.received("tools/call")[0].headers["mcp-session-id"]

"""A door that has run out of file descriptors."""

import resource
import socket
from contextlib import ExitStack

import httpx
import psutil
import pytest

from tests.door import UNAVAILABLE, eventually, write_config
from tests.soak.starved import assert_calm, limited, needs_prlimit

pytestmark = needs_prlimit


def exhausted(door):
    """It keeps what is open, and can open nothing."""
    return limited(door, resource.RLIMIT_NOFILE, 3)


def whole(door):
    return UNAVAILABLE not in door.list()["_meta"]


def test_a_crowd_of_connections_is_turned_away_while_earlier_clients_are_served(door_for, puppet):
    door = door_for({"app": puppet("echo", transport="stdio").config}).wait_ready()
    door.call("echo")
    url, process = httpx.URL(door.url), psutil.Process(door.process.pid)
    limit = process.num_fds() + 20
    with limited(door, resource.RLIMIT_NOFILE, limit):
        with ExitStack() as stack:
            crowd = [stack.enter_context(socket.create_connection((url.host, url.port), 20)) for _ in range(100)]
            assert crowd[-1].recv(1) == b""
            assert door.call("echo")["structuredContent"]["name"] == "echo"
            assert_calm(door)
            assert door.call("echo")["structuredContent"]["name"] == "echo"
        eventually(lambda: process.num_fds() < limit - 10)
        assert door.client().names() == ["echo"]


@pytest.mark.parametrize("transport", ["unix", "tcp", "zap", "tls"])
def test_an_app_that_cannot_be_dialled_is_named_with_the_cause_and_its_call_did_not_run(door_for, puppet, transport):
    app = puppet("echo", transport=transport)
    door = door_for({"app": app.config}, env=app.trust).wait_ready()
    assert door.names() == ["echo"]
    app.stop()  # so that the door has no connection left
    assert not whole(door)
    with exhausted(door):
        app.start()
        (entry,), result = door.list()["_meta"][UNAVAILABLE], door.call("echo")
        assert (entry["reason"], result["_meta"]["fleetdoor/mayHaveRun"]) == ("unreachable", False)
        assert "Too many open files" in entry["error"]
    assert (door.call("echo")["structuredContent"]["name"], len(app.received("tools/call"))) == ("echo", 1)


@pytest.mark.parametrize("transport", ["stdio", "unix"])
def test_an_app_that_cannot_be_restarted_is_named_and_comes_back(door_for, puppet, transport):
    app = puppet("echo", transport=transport, launched=True)
    door = door_for({"app": app.config}).wait_ready()
    assert door.names() == ["echo"]
    with exhausted(door):
        app.processes[0].exit()
        eventually(lambda: "Too many open files" in str(door.list()["_meta"]), timeout=8)
        assert_calm(door)
    eventually(lambda: whole(door))
    assert [process.pid for process in app.processes if psutil.pid_exists(process.pid)] == [app.processes[-1].pid]


def test_a_start_that_fails_at_any_step_leaks_no_descriptor(door_for, puppet):
    """Each app is started with one more descriptor to spare, until one has enough."""
    first, apps = puppet("first", transport="stdio"), [puppet(f"tool{n}", transport="stdio") for n in range(14)]
    lazy = {f"app{n}": app.config | {"lazy": True} for n, app in enumerate(apps)}
    door = door_for({"first": first.config} | lazy, views={name: {"apps": [name]} for name in lazy}).wait_ready()
    process = psutil.Process(door.process.pid)
    before = process.num_fds()
    for spare, name in enumerate(lazy):
        with limited(door, resource.RLIMIT_NOFILE, process.num_fds() + spare):
            assert door.http.post(**door.request("tools/list") | {"url": f"{door.url}/{name}"}).status_code == 200
    eventually(lambda: whole(door), timeout=40)
    write_config(door.directory, {"first": first.config})
    eventually(lambda: process.num_fds() <= before)


def test_a_config_that_cannot_be_read_leaves_the_old_one_serving_and_reloads_go_on(door_for, puppet):
    old, new = puppet("old", transport="stdio"), puppet("new")
    door = door_for({"old": old.config}).wait_ready()
    with exhausted(door):
        write_config(door.directory, {"old": old.config, "new": new.config})
        refusal, *_ = eventually(lambda: door.logged("config not reloaded; the old one keeps serving"))
        assert ("Too many open files" in refusal["error"], door.names()) == (True, ["old"])
    write_config(door.directory, {"new": new.config})
    eventually(lambda: door.names() == ["new"])


@pytest.mark.parametrize("path", ["/metrics", "/v1/manifest", "/console"])
def test_a_route_that_is_first_asked_for_now_is_a_503_and_works_later(door_for, puppet, path):
    door = door_for({"app": puppet("echo", transport="stdio").config}).wait_ready()
    with exhausted(door):
        assert door.http.get(door.origin + path).status_code in (200, 503)
    assert door.http.get(door.origin + path).status_code == 200


def test_a_first_question_needs_no_descriptor_or_is_refused_clearly(door_for, puppet):
    app = puppet("ask", transport="stdio")
    app.on["tools/call"] = lambda request: {"resultType": "input_required", "requestState": "s"}
    door = door_for({"app": app.config}).wait_ready()
    assert door.names() == ["ask"]
    with exhausted(door):
        reply = door.post("tools/call", {"name": "ask"}).json()
        assert "result" in reply or reply["error"]["code"] == -31503, reply
    assert door.call("ask")["resultType"] == "input_required"


@pytest.mark.parametrize("transport", ["tcp", "tls"])
def test_idle_connections_to_an_app_are_closed(door_for, puppet, transport):
    app = puppet("echo", transport=transport)
    door = door_for({"app": app.config}, env=app.trust).wait_ready()
    door.call("echo")
    eventually(lambda: all(request.connection.closed.is_set() for request in app.requests), timeout=10)

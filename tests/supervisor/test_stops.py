import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

from tests.door import eventually
from tests.federation.reading import may_have_run
from tests.puppet import moves
from tests.puppet.process import alive


def stubborn(process):
    process.be_stubborn()
    process.start_grandchild()
    process.start_grandchild(own_session=psutil.LINUX)  # only there can the door find one that left its group


@pytest.fixture
def descendants():
    """Those of a door. Whichever it leaves behind are ended after the test."""
    found = []

    def of(door):
        found.extend(psutil.Process(door.process.pid).children(recursive=True))
        return list(found)

    yield of
    for process in filter(alive, found):
        process.kill()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_drains_the_calls_in_flight_and_then_ends_the_apps(puppet, door_for, descendants, number):
    app = puppet("t", transport="stdio")
    app.on["tools/call"] = hold = moves.Hold(app.behave)
    door = door_for({"app": app.config})
    with ThreadPoolExecutor() as pool:
        call = pool.submit(door.call, "t")
        hold.wait_reached()
        family = descendants(door)
        door.process.send_signal(number)
        eventually(lambda: door.http.get(door.origin + "/readyz").status_code == 503)
        assert door.http.get(door.origin + "/healthz").status_code == 200
        assert door.post("tools/call", {"name": "t"}).status_code == 503
        hold.release()
        assert call.result()["structuredContent"]["name"] == "t"
    assert door.process.wait(20) == 0
    assert (list(filter(alive, family)), len(app.received("tools/call"))) == ([], 1)


@pytest.mark.parametrize("transport", ["unix", "tls", "stdio"])
def test_past_drain_timeout_a_call_hears_that_it_may_have_run(puppet, door_for, transport):
    app = puppet("t", transport=transport)
    app.on["tools/call"] = hold = moves.Hold()
    door = door_for({"app": app.config}, server={"drain_timeout": 0.1}, env=app.trust)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(door.call, "t")
        hold.wait_reached()
        door.process.terminate()
        assert may_have_run(call.result(20), "app")
    assert door.process.wait(20) == 0


def test_a_call_that_still_waits_for_a_cold_app_gets_an_answer_when_the_door_stops(puppet, door_for):
    app = puppet("t", launched=True)
    app.on_start = hold = moves.Hold()
    door = door_for({"app": app.config | {"lazy": True}}, server={"drain_timeout": 0.1})
    with ThreadPoolExecutor() as pool:
        call = pool.submit(door.post, "tools/call", {"name": "t"})
        hold.wait_reached()
        door.process.terminate()
        assert call.result(20).status_code in (200, 503)
        assert call.result().json()["id"] == 1
    assert door.process.wait(20) == 0


def test_a_client_that_never_finishes_its_request_does_not_spoil_a_stop(door_for):
    door = door_for({}, server={"drain_timeout": 0.1})
    with socket.create_connection(("127.0.0.1", urlsplit(door.url).port)) as client:
        client.sendall(b"POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\nExpect: 100-continue\r\n\r\n")
        assert client.recv(100).startswith(b"HTTP/1.1 100")
        door.process.terminate()
        assert door.process.wait(20) == 0
        assert not client.recv(100).startswith(b"HTTP/1.1 500")


def test_nothing_is_left_of_apps_that_ignore_sigterm(puppet, door_for, descendants):
    apps = {"command": puppet("a", transport="stdio"), "run": puppet("b", launched=True)}
    for app in apps.values():
        app.on_start = stubborn
    door = door_for({name: app.config for name, app in apps.items()})
    assert door.names() == ["a", "b"]
    family = descendants(door)
    assert len(family) >= 6
    door.process.terminate()
    assert door.process.wait(30) == 0
    assert list(filter(alive, family)) == []


def test_after_sigkill_nothing_lingers_and_the_next_start_works(puppet, door_for, descendants, tmp_path):
    apps = {"command": puppet("a", transport="stdio"), "run": puppet("b", launched=True)}
    apps["placed"] = puppet("c", launched=True)
    configs = {name: app.config for name, app in apps.items()}
    configs["placed"] |= {"socket": apps["placed"].address + ".placed"}
    for app in apps.values():
        app.on_start = stubborn
    door = door_for(configs, directory=tmp_path)
    assert door.names() == ["a", "b", "c"]
    family, folder = descendants(door), Path(apps["run"].processes[0].env["FLEETDOOR_SOCKET"]).parent
    assert len(family) >= 9
    door.process.kill()
    eventually(lambda: not any(map(alive, family)))
    assert not folder.exists()
    for app in apps.values():
        app.on_start = lambda process: None
    again = door_for(configs, directory=tmp_path, server={"listen": urlsplit(door.url).netloc})
    assert again.names() == ["a", "b", "c"]
    assert again.command("gate").returncode == 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_an_app_that_is_still_starting_is_ended_too(puppet, door_for, descendants, number):
    app = puppet(launched=True)
    app.on_start = hold = moves.Hold()
    door = door_for({"app": app.config})
    hold.wait_reached()
    family = descendants(door)
    assert app.processes[0].pid in [process.pid for process in family]
    door.process.send_signal(number)
    eventually(lambda: not any(map(alive, family)))

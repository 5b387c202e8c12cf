import itertools
import os
import stat
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from tests.door import UNAVAILABLE, eventually
from tests.federation.reading import may_have_run, names, outages
from tests.puppet import moves
from tests.puppet.process import alive

LAUNCHED = pytest.mark.parametrize("how", [{"transport": "stdio"}, {"launched": True}], ids=["command", "run"])


def ready(door):
    return door.http.get(door.origin + "/readyz").status_code


@LAUNCHED
def test_a_cold_app_starts_once_and_lists_and_calls_wait_for_it(puppet, door_for, how):
    app = puppet("t", **how)
    app.on_start = hold = moves.Hold()
    door = door_for({"app": app.config | {"lazy": True, "list_timeout": 10}})
    with ThreadPoolExecutor(10) as pool:
        lists, calls = [pool.submit(door.names) for _ in range(5)], [pool.submit(door.call, "t") for _ in range(5)]
        hold.wait_reached()
        hold.release()
        assert [listed.result() for listed in lists] == [["t"]] * 5
        assert [call.result()["structuredContent"]["name"] for call in calls] == ["t"] * 5
    assert len(app.processes) == 1


def test_apps_start_with_the_door_unless_lazy_and_the_doors_own_answers_wake_none(puppet, door_for):
    eager, lazy = puppet("e", transport="stdio"), puppet("l", transport="stdio")
    door = door_for({"lazy": lazy.config | {"lazy": True}, "eager": eager.config}).wait_ready()
    assert len(eager.processes) == 1
    bare, hello = door.client(modern=False), {"protocolVersion": "2025-06-18", "capabilities": {}}
    assert "tools" in door.result("server/discover")["capabilities"]
    assert bare.result("initialize", hello | {"clientInfo": {"name": "c", "version": "1"}})["serverInfo"]
    assert bare.result("ping") == {}
    assert door.http.get(door.origin + "/healthz").status_code == 200
    assert [entry["app"] for entry in door.logged("app starting")] == ["eager"]
    assert (lazy.processes, eager.methods) == ([], ["server/discover"] * len(eager.methods))
    assert door.names() == ["l", "e"]


@LAUNCHED
def test_past_start_wait_an_app_is_named_as_starting_and_goes_on(puppet, door_for, how):
    app = puppet("t", **how)
    app.on_start = hold = moves.Hold()
    door = door_for({"slow": app.config, "well": puppet("w").config}, server={"start_wait": 0.3})
    listed = door.list()
    assert (names(listed), outages(listed), ready(door)) == (["w"], {"slow": "starting"}, 200)
    hold.release()
    eventually(lambda: door.names() == ["t", "w"])
    assert len(app.processes) == 1


def test_list_timeout_does_not_cover_a_cold_start(puppet, door_for):
    app = puppet("t", launched=True)
    app.on_start = lambda process: process.closed.wait(1.5)
    assert door_for({"app": app.config}, server={"list_timeout": 1}).names() == ["t"]


@pytest.mark.parametrize(("how", "on_the_app"), [({"transport": "stdio"}, True), ({"launched": True}, False)])
def test_past_start_timeout_an_app_is_ended_and_started_anew(puppet, door_for, how, on_the_app):
    app, limit = puppet("t", **how), {"start_timeout": 0.7}
    app.on_start = lambda process: process is app.processes[0] and process.closed.wait()
    door = door_for({"app": app.config | limit}) if on_the_app else door_for({"app": app.config}, server=limit)
    (absent,) = door.list()["_meta"][UNAVAILABLE]
    assert "did not start within 0.7 s" in absent["error"]
    eventually(lambda: door.names() == ["t"])
    assert app.processes[0].closed.is_set()


def test_the_door_is_ready_once_first_starts_have_settled_and_an_outage_does_not_change_that(puppet, door_for):
    app = puppet("t", launched=True)
    app.on_start = hold = moves.Hold()
    door = door_for({"app": app.config, "broken": {"command": "false"}, "down": puppet(listening=False).config})
    hold.wait_reached()
    assert (ready(door), door.http.get(door.origin + "/healthz").status_code) == (503, 200)
    hold.release()
    door.wait_ready()
    app.stop()
    eventually(lambda: outages(door.list()).keys() == {"app", "broken", "down"})
    assert ready(door) == 200


def test_a_lazy_app_that_wakes_does_not_take_the_door_out_of_service(puppet, door_for):
    app = puppet("t", launched=True)
    app.on_start = hold = moves.Hold()
    door = door_for({"app": app.config | {"lazy": True}}).wait_ready()
    with ThreadPoolExecutor() as pool:
        pool.submit(door.list)
        hold.wait_reached()
        meanwhile = ready(door)
        hold.release()
    assert meanwhile == 200


def test_max_starts_bounds_the_starts_at_once(puppet, door_for):
    apps, starting, peaks = {name: puppet(name, launched=True) for name in "abcde"}, set(), []

    def linger(process):
        starting.add(process)
        process.closed.wait(0.3)
        peaks.append(len(starting))
        starting.remove(process)

    for app in apps.values():
        app.on_start = linger
    assert door_for({name: app.config for name, app in apps.items()}, server={"max_starts": 2}).names() == list(apps)
    assert max(peaks) == 2


def test_an_app_that_cannot_start_is_named_with_the_cause(puppet, door_for, tmp_path):
    (tmp_path / "plain").write_text("not executable")
    (tmp_path / "binary").write_bytes(b"\0\1\2")
    (tmp_path / "binary").chmod(0o755)
    broken = {
        "no-such-command": {"command": "no-such-command"},
        "no-such-program": {"run": ["no-such-program", "--flag"]},
        "plain": {"command": "./plain"},
        "binary": {"run": ["./binary"]},
        "no-such-folder": {"command": "true", "cwd": "no-such-folder"},
        "status 3": {"command": "sh", "args": ["-c", "exit 3"]},
        "status 4": {"run": ["sh", "-c", "exit 4"]},
    }
    listed = door_for(broken | {"well": puppet("t").config}, directory=tmp_path).list()
    assert (names(listed), outages(listed)) == (["t"], dict.fromkeys(broken, "exited"))
    errors = {entry["app"]: entry["error"] for entry in listed["_meta"][UNAVAILABLE]}
    assert not (vague := {cause: error for cause, error in errors.items() if cause not in error}), vague


@LAUNCHED
def test_an_app_that_dies_mid_call_is_restarted_and_its_grandchild_ended(puppet, door_for, how):
    app = puppet("t", **how)
    app.on_start = lambda process: process.start_grandchild()
    door = door_for({"app": app.config})
    door.list()
    _, grandchild = app.processes[0].family
    app.on["tools/call"] = lambda _: app.processes[0].exit(9)
    assert may_have_run(door.call("t"), "app")
    app.on.clear()
    eventually(lambda: len(app.processes) == 2 and door.names() == ["t"])
    assert len(app.received("tools/call")) == 1
    assert not alive(grandchild)
    assert "status 9" in door.logged("app down")[0]["error"]


def test_the_pause_before_a_restart_grows(puppet, door_for):
    app, times = puppet(launched=True), []
    app.on_start = lambda process: (times.append(time.monotonic()), process.exit())
    door_for({"app": app.config})
    eventually(lambda: len(times) >= 4)
    pauses = [later - earlier for earlier, later in itertools.pairwise(times[:4])]
    assert all(pause >= least for pause, least in zip(pauses, (0.1, 0.3, 0.7), strict=True))


def test_a_run_app_gets_a_socket_in_a_private_folder_and_a_group_of_its_own(puppet, door_for, tmp_path):
    deep = tmp_path / ("d" * 100)
    deep.mkdir()
    apps = {"n" * 120: puppet("a", launched=True), "zap": puppet("b", launched=True, transport="zap")}
    configs = {name: app.config | {"run": [*app.config["run"], "--at={socket}"]} for name, app in apps.items()}
    door = door_for(configs, directory=deep, env={"TMPDIR": str(deep)})
    assert door.names() == ["a", "b"]
    plain, zap = (app.processes[0] for app in apps.values())
    for process in (plain, zap):
        socket = Path(process.env["FLEETDOOR_SOCKET"])
        assert process.args == [f"--at={socket}"]
        assert len(bytes(socket)) <= 103
        assert stat.S_IMODE(socket.parent.stat().st_mode) == 0o700
        assert os.getpgid(process.pid) == process.pid
    assert (plain.env.get("ZIP_ADDR"), zap.env["ZIP_ADDR"]) == (None, zap.env["FLEETDOOR_SOCKET"])
    door.stop()
    assert not socket.parent.exists()


@LAUNCHED
def test_a_child_inherits_the_allow_list_and_its_own_env(puppet, door_for, how):
    app = puppet("t", **how)
    own = {"GIVEN": "${CLOUD_SECRET}", "PORT": 80, "DEBUG": True, "LANG": "C.UTF-8"}
    outer = {"CLOUD_SECRET": "hunter2", "FLEETDOOR_KEY": "k", "FLEETDOOR_SECRET": "s", "TZ": "Asia/Tokyo", "LANG": "C"}
    door_for({"app": app.config | {"env": own}}, env=outer).list()
    env = app.processes[0].env
    assert env.keys().isdisjoint({"CLOUD_SECRET", "FLEETDOOR_KEY", "FLEETDOOR_SECRET", "PYTEST_CURRENT_TEST"})
    expected = {"GIVEN": "hunter2", "PORT": "80", "DEBUG": "true", "LANG": "C.UTF-8", "TZ": "Asia/Tokyo"}
    assert env.items() >= (expected | {"PATH": os.environ["PATH"]}).items()


def test_what_an_app_prints_is_drained_into_the_log_under_its_name(puppet, door_for):
    app = puppet("t", transport="stdio", era="legacy")

    def be_loud(process):
        process.write(b"Welcome to the server!\n")
        process.stderr(
            b"warming up with token-0123456789\n\x1b[2J\xff\n" + (b"x" * 999 + b"\n") * 3000 + b"y" * 3_000_000
        )

    app.on_start = be_loud
    door = door_for({"loud": app.config | {"env": {"API_TOKEN": "token-0123456789"}}})
    assert door.names() == ["t"]
    logged = door.logged("app output")
    assert {entry["app"] for entry in logged} == {"loud"}
    assert {entry["line"] for entry in logged} >= {"warming up with [redacted]", "x" * 999}
    assert "\x1b" not in door.output


def test_restarts_leak_no_descriptors_or_zombies(puppet, door_for):
    app = puppet("t", transport="stdio")
    door = door_for({"app": app.config})
    door.list()
    process = psutil.Process(door.process.pid)

    def restart(starts):
        app.processes[-1].exit()
        eventually(lambda: len(app.processes) == starts and door.names() == ["t"])
        return process.num_fds(), len(process.children())

    settled = restart(2)
    assert restart(3) == settled


def test_an_app_on_the_doors_own_python_needs_no_python_on_the_path(puppet, door_for):
    app = puppet("t", launched=True)
    assert app.config["run"][0] == sys.executable
    assert door_for({"app": {"run": ["python", *app.config["run"][1:]]}}, env={"PATH": "/nowhere"}).names() == ["t"]


def test_a_folder_that_cannot_be_looked_at_fails_the_start_and_not_the_supervisor(door_for):
    """As one that the door's user may not enter does, though root may enter all."""
    door = door_for({"app": {"command": "true", "cwd": "d" * 300}}, server={"start_wait": 3})
    assert outages(door.list()) == {"app": "exited"}


@pytest.mark.parametrize("script", ["exec yes", "exec yes >&2"], ids=["stdout", "stderr"])
def test_an_app_that_prints_without_end_does_not_starve_the_others(puppet, door_for, script):
    well = puppet("t", era="legacy", transport="stdio")
    flood = {"command": "sh", "args": ["-c", script], "start_wait": 0.1}
    door = door_for({"flood": flood, "well": well.config}, server={"list_timeout": 2})
    well.on["tools/list"] = moves.pages(*[[]] * 10)
    assert outages(door.list()).keys() == {"flood"}


def test_a_call_that_comes_while_an_idle_app_is_being_stopped_is_served(puppet, door_for):
    app = puppet("t", launched=True)
    app.on_start = lambda process: process is app.processes[0] and process.be_stubborn()
    door = door_for({"app": app.config | {"idle_timeout": 0.3}})
    door.list()
    eventually(lambda: door.logged("app stopped"))
    assert door.call("t").get("structuredContent") == {"name": "t", "arguments": {}}
    assert len(app.processes) == 2

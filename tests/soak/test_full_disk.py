"""A disk that fills under a running door. A small tmpfs needs root; a limit on file size stands in for anyone."""

import errno
import json
import resource
import subprocess
from contextlib import contextmanager

import pytest

from tests.door import UNAVAILABLE, eventually, fleetdoor, write_config
from tests.puppet import moves
from tests.soak.starved import assert_calm, limited, needs_prlimit


class Tmpfs:
    def __init__(self, path):
        self.path = path

    @contextmanager
    def full(self, door=None, *, log_too=False):
        ballast = self.path / "ballast"
        with pytest.raises(OSError, check=lambda error: error.errno == errno.ENOSPC):
            ballast.write_bytes(bytes(8 << 20))
        yield
        ballast.unlink()


class SizeLimit:
    def __init__(self, path):
        self.path = path

    def full(self, door, *, log_too=False):
        size = 0 if log_too else (self.path / "state" / "fleetdoor.db-wal").stat().st_size
        return limited(door, resource.RLIMIT_FSIZE, size)


@pytest.fixture
def tmpfs(tmp_path_factory):
    path = tmp_path_factory.mktemp("disk")
    mount = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", path], capture_output=True, text=True)
    if mount.returncode:
        pytest.skip(f"cannot mount a tmpfs: {mount.stderr.strip()}")
    yield Tmpfs(path)
    subprocess.run(["umount", "--lazy", path], check=True)


@pytest.fixture(params=["tmpfs", pytest.param("size limit", marks=needs_prlimit)])
def disk(request, tmp_path_factory):
    return request.getfixturevalue("tmpfs") if request.param == "tmpfs" else SizeLimit(tmp_path_factory.mktemp("disk"))


def audited(door):
    events = json.loads(door.command("audit", "--category", "tool_invocation", "--json").stdout)
    assert door.command("audit", "verify").returncode == 0
    return [event["outcome"] for event in events]


def ran(app):
    return [request.params["arguments"]["n"] for request in app.received("tools/call")]


def refusal(door, number):
    response = door.post("tools/call", {"name": "echo", "arguments": {"n": number}})
    return response.status_code, response.json()["error"]["message"]


WITHHELD = 503, "the audit log cannot be written, so the result is withheld. The call may have run."
REFUSED = 503, "the audit log cannot be written, so the call was refused and did not run"


def test_calls_are_refused_until_there_is_room_and_none_goes_unrecorded(disk, door_for, puppet):
    app = puppet("echo")
    door = door_for({"app": app.config}, server={"state_dir": disk.path / "state"}).wait_ready()
    door.call("echo", {"n": 0})
    with disk.full(door):
        assert [refusal(door, number) for number in range(1, 31)] == [WITHHELD] + [REFUSED] * 29
        assert door.names() == ["echo"]
        assert [door.http.get(door.origin + path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        assert_calm(door)
        assert len(door.logged("the audit log cannot be written; calls are refused until it can")) == 1
    door.wait_ready().call("echo", {"n": 31})
    assert (ran(app), audited(door)) == ([0, 1, 31], ["ok"] * 3)


def test_a_door_whose_own_log_is_on_the_full_disk_recovers_too(disk, door_for, puppet):
    app = puppet("echo", transport="stdio")
    door = door_for({"app": app.config}, directory=disk.path).wait_ready()
    door.http.timeout = 15
    door.call("echo", {"n": 0})
    with disk.full(door, log_too=True):
        app.processes[0].stderr(b"this uses up the last page of the log\n" * 200)
        assert door.names() == ["echo"]
        assert [refusal(door, 1), refusal(door, 2)] == [WITHHELD, REFUSED]
        app.processes[0].exit()
        eventually(lambda: len(app.processes) > 1 and UNAVAILABLE not in door.list()["_meta"])
    door.wait_ready().call("echo", {"n": 3})
    assert (ran(app), audited(door)) == ([0, 1, 3], ["ok"] * 3)


def test_a_retry_that_is_refused_keeps_its_ticket(disk, door_for, puppet):
    app = puppet("echo")
    app.on["tools/call"] = moves.result({"resultType": "input_required", "requestState": "half done"})
    door = door_for({"app": app.config}, server={"state_dir": disk.path / "state"}).wait_ready()
    retry = {"name": "echo", "requestState": door.call("echo")["requestState"]}
    with disk.full(door):
        assert refusal(door, 0) == WITHHELD
        assert door.post("tools/call", retry).status_code == 503
    del app.on["tools/call"]
    assert door.wait_ready().result("tools/call", retry)["structuredContent"]["name"] == "echo"


@pytest.mark.parametrize("used_before", [False, True])
@pytest.mark.parametrize(
    "command", [("keys", "create", "bob", "--role", "admin"), ("serve",)], ids=lambda argv: argv[0]
)
def test_a_command_that_cannot_write_says_where_and_leaves_the_state_usable(tmpfs, tmp_path, command, used_before):
    write_config(tmp_path, {}, {"state_dir": tmpfs.path / "state"})
    if used_before:
        assert fleetdoor(tmp_path, "keys", "create", "ann", "--role", "admin").returncode == 0
    with tmpfs.full():
        failed = fleetdoor(tmp_path, *command)
    assert (failed.returncode, failed.stdout, len(failed.stderr.splitlines())) == (2, "", 1), failed.stderr
    assert str(tmpfs.path / "state") in failed.stderr
    assert fleetdoor(tmp_path, "keys", "create", "bob", "--role", "admin").returncode == 0
    assert ("ann" in fleetdoor(tmp_path, "keys", "list").stdout) == used_before
    assert fleetdoor(tmp_path, "audit", "verify").returncode == 0

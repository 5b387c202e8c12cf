import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

from tests.door import eventually
from tests.outside.tools import program
from tests.subsystems.hoziron.office import Office, answer, command, ended, refusal, start, status
from tests.subsystems.hoziron.test_restarts import BEFORE, survives_kill_and_upgrade

pytestmark = pytest.mark.outside


@pytest.fixture(scope="module")
def server():
    """The directory of its Unix socket."""
    programs = program("initdb", "postgresql").resolve().parent
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        Path(directory).chmod(0o777)

        def run(name, *arguments):
            user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
            argv = [programs / name, "-D", f"{directory}/data", *arguments]
            subprocess.run(argv, user=user, cwd=directory, stdout=subprocess.DEVNULL, check=True)

        run("initdb", "--username=test", "--auth=trust", "--encoding=UTF8", "--no-sync")
        run("pg_ctl", "start", "-l", "log", "-o", f"-F -c listen_addresses='' -k {directory}")
        try:
            yield directory
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture
def url(server, name):
    with psycopg.connect(host=server, user="test", dbname="postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE db{name}")
    return f"postgresql://test@/db{name}?host={server}"


def test_runs_keys_and_notices_survive_kill_and_upgrade(url, new_office):
    survives_kill_and_upgrade(new_office, {"FLEETDOOR_DATABASE": url, "FLEETDOOR_NODE": "one"})
    assert not (new_office.data / "hoziron.db").exists()


def test_unfinished_work_moves_from_sqlite_to_postgresql(url, new_office):
    def move():
        first, second = (command("migrate", new_office.data, url).stdout.splitlines() for _ in range(2))
        counts = {"answers": 2, "notices": 1, "runs": 2, "steps": 5, "installed": 5}
        assert first == [f"hoziron_{table}: {count} copied" for table, count in counts.items()]
        assert second == [f"hoziron_{table}: 0 copied" for table in counts]
        return {"FLEETDOOR_DATABASE": url}

    survives_kill_and_upgrade(new_office, move=move)


def test_two_machines_share_keys_and_runs_and_outlive_their_connections(url, door_for, tmp_path_factory):
    def office_on(node):
        office = Office(door_for, tmp_path_factory.mktemp(node))
        return office.start(BEFORE, {"FLEETDOOR_DATABASE": url, "FLEETDOOR_NODE": node})

    one, two = office_on("one"), office_on("two")
    arguments = {"agent": "waiter", "message": "shared", "idempotency_key": "shared"}
    with ThreadPoolExecutor() as pool:
        first = pool.submit(answer, one.admin, "hoziron_agent", **arguments)
        eventually(lambda: one.calls("shared"))
        second = pool.submit(answer, two.admin, "hoziron_agent", **arguments)
        assert "another agent or message" in refusal(two.admin, "hoziron_agent", **arguments | {"message": "other"})
        one.open_gate("shared")
    assert (second.result(), two.calls("shared")) == (first.result(), 0)

    run_id = start(one.admin, "unsafe", tag="run")
    eventually(lambda: one.calls("run-gate"))
    with psycopg.connect(url, autocommit=True) as connection:
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        connection.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {others}")
    assert status(two.admin, run_id)["state"] == "running"
    one.open_gate("run-gate")
    assert ended(two.admin, run_id)["state"] == "completed"
    assert [one.calls(f"run-{step}") for step in ("first", "gate", "last")] == [1, 1, 1]

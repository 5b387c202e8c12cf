import json
import subprocess
import sys
import time

import pytest

from gateway.store.audit import BrokenChain
from tests.door import environment, fleetdoor, write_config
from tests.guards.people import database, rows, state_of

HOUR = 3_600_000_000
COUNT = 10


@pytest.fixture
def log(tmp_path):
    """Events 1 to 10, an hour apart. The last was half an hour ago."""
    write_config(tmp_path, {})
    start = time.time_ns() // 1000 - COUNT * HOUR - HOUR // 2
    with state_of(tmp_path) as state:
        for n in range(1, COUNT + 1):
            actor, category = ("ann", "bo")[n % 2], "pii" if n % 3 == 0 else "routing"
            state.audit.append([(start + n * HOUR, actor, category, "act", f"target {n}", "ok", n, 1)])
    return tmp_path


def edit(directory, script):
    with database(directory) as connection:
        connection.executescript(script)


def time_of(directory, seq):
    return rows(directory, "time", seq=seq)[0][0]


@pytest.mark.parametrize(
    ("filters", "found"),
    [
        (["--limit", "2"], [10, 9]),
        (["--category", "pii"], [9, 6, 3]),
        (["--since", "3h"], [10, 9, 8]),
        (["--since", "2000-01-01", "--actor", "bo", "--category", "routing", "--limit", "2"], [7, 5]),
        (["--actor", "' OR ''='"], []),
    ],
)
def test_filters_give_the_newest_matches_first(log, filters, found):
    assert [event["seq"] for event in json.loads(fleetdoor(log, "audit", "--json", *filters).stdout)] == found


@pytest.mark.parametrize(("option", "hint"), [("--category", "tool_invocation"), ("--since", "15m")])
def test_a_bad_filter_says_what_to_write(log, option, hint):
    ended = fleetdoor(log, "audit", option, "nonsense")
    assert (ended.returncode, hint in ended.stderr) == (2, True)


CUT = "DELETE FROM audit WHERE seq > 7;"
TAMPERINGS = {
    **{f"edited {c}": f"UPDATE audit SET {c} = 'x' WHERE seq = 4" for c in ("actor", "category", "action", "target")},
    **{f"edited {c}": f"UPDATE audit SET {c} = {c} + 1 WHERE seq = 4" for c in ("time", "duration", "count")},
    "edited last outcome": "UPDATE audit SET outcome = 'denied' WHERE seq = 10",
    "text moved between columns": "UPDATE audit SET action = 'ac', target = 't' || target WHERE seq = 4",
    "not text any more": "UPDATE audit SET actor = CAST(x'ff' AS TEXT) WHERE seq = 4",
    "removed first": "DELETE FROM audit WHERE seq = 1",
    "removed middle": "DELETE FROM audit WHERE seq = 4",
    "removed and renumbered": "DELETE FROM audit WHERE seq = 4; UPDATE audit SET seq = seq - 1 WHERE seq > 4",
    "removed all": "DELETE FROM audit",
    "truncated": CUT,
    "truncated, head moved": CUT + "UPDATE chain SET seq = 7, state = (SELECT mac FROM audit WHERE seq = 7) "
    "WHERE name = 'head'",
    "truncated, head removed": CUT + "DELETE FROM chain WHERE name = 'head'",
    "base moved": "DELETE FROM audit WHERE seq < 4; UPDATE chain SET seq = 3 WHERE name = 'base'",
    "head copied to base": "DELETE FROM audit; REPLACE INTO chain SELECT 'base', seq, state FROM chain WHERE seq > 0",
    "base copied to head": "DELETE FROM audit; REPLACE INTO chain SELECT 'head', seq, state FROM chain WHERE seq = 0",
    "added before": "INSERT INTO audit VALUES (0, 0, 'ann', 'pii', 'act', '', 'ok', 0, 1, x'00')",
}


@pytest.mark.parametrize("script", TAMPERINGS.values(), ids=TAMPERINGS)
def test_tampering_is_found_and_later_events_do_not_hide_it(log, script):
    with state_of(log) as state:
        assert state.audit.verify() == COUNT
        edit(log, script)
        for _ in range(2):
            with pytest.raises(BrokenChain):
                state.audit.verify()
            state.keys.create(f"later-{time.time_ns()}", "viewer")


def test_a_row_added_at_the_end_is_found(log):
    edit(log, "INSERT INTO audit VALUES (11, 0, 'ann', 'pii', 'act', '', 'ok', 0, 1, x'00')")
    with state_of(log) as state, pytest.raises(BrokenChain, match="11"):
        state.audit.verify()


def test_verify_exits_0_or_1_and_names_the_event(log):
    whole = fleetdoor(log.parent, "audit", "verify", "--config", log / "fleetdoor.toml")
    assert (whole.returncode, whole.stdout) == (0, "The chain is whole: 10 events.\n")
    edit(log, TAMPERINGS["edited actor"])
    broken = fleetdoor(log, "audit", "verify")
    assert (broken.returncode, "event 4 " in broken.stdout) == (1, True)


def test_the_chain_verifies_only_with_its_own_secret(log):
    (log / "state" / "secret").write_text("0" * 64)
    with state_of(log) as state, pytest.raises(BrokenChain):
        state.audit.verify()


@pytest.mark.parametrize("damage", ["emptied", "removed", "overwritten"])
def test_a_lost_database_does_not_verify(log, damage):
    path = log / "state" / "fleetdoor.db"
    path.unlink()
    if damage != "removed":
        path.write_bytes(b"" if damage == "emptied" else b"junk" * 2000)
    ended = fleetdoor(log, "audit", "verify")
    assert (ended.returncode in (1, 2), "Traceback" in ended.stderr) == (True, False), ended


def test_a_lost_secret_is_reported_and_not_replaced(log):
    secret = log / "state" / "secret"
    secret.unlink()
    for command in (["audit", "verify"], ["keys", "create", "ci", "--role", "viewer"]):
        ended = fleetdoor(log, *command)
        assert (ended.returncode, "secret" in ended.stderr, secret.exists()) == (2, True, False)


def test_pruning_keeps_the_rest_checkable(log):
    with state_of(log) as state:
        assert (state.audit.prune(time_of(log, 5)), state.audit.verify()) == (4, 6)
        assert (state.audit.prune(time_of(log, 10) + 1), state.audit.verify()) == (6, 0)
        state.keys.create("later", "viewer")
        assert state.audit.verify() == 1
        edit(log, "DELETE FROM audit")
        with pytest.raises(BrokenChain):
            state.audit.verify()


def test_pruning_does_not_drop_a_row_that_was_made_to_look_old(log):
    edit(log, "UPDATE audit SET time = 0 WHERE seq <= 3")
    with state_of(log) as state, pytest.raises(BrokenChain):
        state.audit.prune(1)
    assert len(rows(log)) == COUNT


def test_processes_that_start_together_make_one_secret_and_one_chain(tmp_path):
    write_config(tmp_path, {})
    script = (
        "import os, sys; from gateway.config.load import load; from gateway.store.state import State\n"
        "config = load(None); print(flush=True); sys.stdin.read(); state = State(config)\n"
        "for n in range(25): state.keys.create(f'key-{os.getpid()}-{n}', 'viewer')"
    )
    options = {"cwd": tmp_path, "env": environment(tmp_path), "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", script], **options) for _ in range(4)]
    for writer in writers:
        with writer.stdout:
            writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0] * 4
    with state_of(tmp_path) as state:
        assert state.audit.verify() == 100

import sqlite3
from contextlib import closing

import pytest

from tests.subsystems.running import CLAIMS, answer, failed_start, running

pytestmark = pytest.mark.anyio

# A file as schema version 1 wrote it. Never edit this: each new version gets its own beside it.
VERSION_1 = """
CREATE TABLE claims (
    owner TEXT NOT NULL, number INTEGER NOT NULL, notice TEXT NOT NULL, policy_number TEXT, claimant_name TEXT,
    date_of_loss TEXT, opened_by TEXT NOT NULL, opened_at TEXT NOT NULL,
    settled_cents INTEGER, settled_by TEXT, settled_at TEXT, PRIMARY KEY (owner, number)
);
INSERT INTO claims VALUES
    ('org:acme', 1, 'Burst pipe', 'POL-1002', 'Marisol Quenby', '2026-03-14', 'ann', '2026-03-15T09:00:00+00:00',
     125050, 'bob', '2026-04-01T12:30:00+00:00'),
    ('user:ann', 1, 'Lost bicycle', NULL, NULL, NULL, 'ann', '2026-05-01T08:00:00+00:00', NULL, NULL, NULL);
PRAGMA user_version = 1;
"""


def write_database(directory, script):
    with closing(sqlite3.connect(directory / "claims.db")) as database:
        database.executescript(script)


async def test_a_claim_survives_a_kill_and_the_app_restarts_on_its_stale_socket(directory):
    with running(CLAIMS, directory) as app:
        async with app.client("ann") as client:
            claim = await answer(client, "claims_open", notice="fire")
    with running(CLAIMS, directory) as app:
        async with app.client("ann") as client:
            assert (await answer(client, "claims_list"))["claims"] == [claim]
    with closing(sqlite3.connect(directory / "claims.db")) as database:
        assert database.execute("SELECT * FROM pragma_journal_mode, pragma_user_version").fetchall() == [("wal", 1)]


async def test_a_version_1_file_opens(directory):
    write_database(directory, VERSION_1)
    with running(CLAIMS, directory) as app:
        async with app.client("ann", org="acme") as client:
            assert await answer(client, "claims_get", claim_id="CLM-1") == {
                "claim_id": "CLM-1",
                "status": "settled",
                "notice": "Burst pipe",
                "policy_number": "POL-1002",
                "claimant_name": "Marisol Quenby",
                "date_of_loss": "2026-03-14",
                "opened_by": "ann",
                "opened_at": "2026-03-15T09:00:00Z",
                "settled_amount": "1250.50",
                "settled_by": "bob",
                "settled_at": "2026-04-01T12:30:00Z",
            }
        async with app.client("ann") as client:
            assert (await answer(client, "claims_get", claim_id="CLM-1"))["notice"] == "Lost bicycle"
            assert (await answer(client, "claims_open", notice="fire"))["claim_id"] == "CLM-2"


def test_a_file_from_a_newer_release_is_refused_and_left_alone(directory):
    write_database(directory, VERSION_1 + "PRAGMA user_version = 99;")
    before = (directory / "claims.db").read_bytes()
    complaint = failed_start(CLAIMS, FLEETDOOR_SOCKET=directory / "app.sock", FLEETDOOR_DATA=directory)
    assert "it has schema version 99" in complaint
    assert (directory / "claims.db").read_bytes() == before

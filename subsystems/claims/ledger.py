"""Claims in SQLite. Every statement is confined to one owner, and each change is a single atomic statement."""

import sqlite3
import threading
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from subsystems.hosting import Caller

Status = Literal["open", "settled"]

# Entry N takes a file from schema version N to N + 1. Append only: files from every release must keep opening.
_MIGRATIONS = (
    """
    CREATE TABLE claims (
        owner TEXT NOT NULL,
        number INTEGER NOT NULL,
        notice TEXT NOT NULL,
        policy_number TEXT,
        claimant_name TEXT,
        date_of_loss TEXT,
        opened_by TEXT NOT NULL,
        opened_at TEXT NOT NULL,
        settled_cents INTEGER,
        settled_by TEXT,
        settled_at TEXT,
        PRIMARY KEY (owner, number)
    )
    """,
)
_ID_PREFIX = "CLM-"
CLAIM_ID_PATTERN = rf"^{_ID_PREFIX}[0-9]{{1,12}}$"


class Claim(BaseModel):
    claim_id: str
    status: Status
    notice: str
    policy_number: str | None
    claimant_name: str | None
    date_of_loss: date | None
    opened_by: str
    opened_at: datetime
    settled_amount: str | None = Field(description='US dollars as an exact decimal, such as "1250.50".')
    settled_by: str | None
    settled_at: datetime | None


class Ledger:
    """The claims in one file. Safe to share between threads; raises `sqlite3.Error` if the file cannot be used."""

    def __init__(self, path: Path):
        self._lock = threading.Lock()
        self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        self._db.row_factory = sqlite3.Row
        self._migrate()
        self._db.execute("PRAGMA journal_mode = WAL")

    def _migrate(self) -> None:
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > len(_MIGRATIONS):
                raise sqlite3.DatabaseError(
                    f"it has schema version {version}, and this release reads up to {len(_MIGRATIONS)}; "
                    "upgrade fleetdoor"
                )
            for statement in _MIGRATIONS[version:]:
                self._db.execute(statement)
            self._db.execute(f"PRAGMA user_version = {len(_MIGRATIONS)}")

    def open(
        self,
        caller: Caller,
        notice: str,
        policy_number: str | None,
        claimant_name: str | None,
        date_of_loss: date | None,
    ) -> Claim:
        # Numbered for each owner, so that an id says nothing about anyone else's claims.
        (claim,) = self._run(
            """
            INSERT INTO claims (owner, number, notice, policy_number, claimant_name, date_of_loss, opened_by, opened_at)
            VALUES (:owner, (SELECT coalesce(max(number), 0) + 1 FROM claims WHERE owner = :owner),
                    :notice, :policy_number, :claimant_name, :date_of_loss, :user, :now)
            RETURNING *
            """,
            caller,
            notice=notice,
            policy_number=policy_number,
            claimant_name=claimant_name,
            date_of_loss=date_of_loss.isoformat() if date_of_loss else None,
        )
        return claim

    def find(self, caller: Caller, claim_id: str) -> Claim | None:
        claims = self._run(
            "SELECT * FROM claims WHERE owner = :owner AND number = :number", caller, number=_number(claim_id)
        )
        return claims[0] if claims else None

    def newest(self, caller: Caller, limit: int, status: Status | None, before: str | None) -> list[Claim]:
        return self._run(
            """
            SELECT * FROM claims
            WHERE owner = :owner AND number < coalesce(:before, 1 << 62)
              AND (:status IS NULL OR (:status = 'open') = (settled_at IS NULL))
            ORDER BY number DESC LIMIT :limit
            """,
            caller,
            before=_number(before) if before else None,
            status=status,
            limit=limit,
        )

    def settle(self, caller: Caller, claim_id: str, amount: Decimal) -> Claim | None:
        """The settled claim, or None if the caller has no open claim with this id."""
        claims = self._run(
            """
            UPDATE claims SET settled_cents = :cents, settled_by = :user, settled_at = :now
            WHERE owner = :owner AND number = :number AND settled_at IS NULL
            RETURNING *
            """,
            caller,
            number=_number(claim_id),
            cents=int(amount.scaleb(2)),
        )
        return claims[0] if claims else None

    def _run(self, statement: str, caller: Caller, **values: str | int | None) -> list[Claim]:
        # The prefix keeps an organisation apart from a user of the same name.
        owner = f"org:{caller.org}" if caller.org else f"user:{caller.user}"
        now = datetime.now(UTC).isoformat(timespec="seconds")
        with self._lock:
            rows = self._db.execute(statement, {"owner": owner, "user": caller.user, "now": now, **values}).fetchall()
        return [_claim(row) for row in rows]


def _number(claim_id: str) -> int:
    return int(claim_id.removeprefix(_ID_PREFIX))


def _claim(row: sqlite3.Row) -> Claim:
    settled = row["settled_at"] is not None
    return Claim(
        claim_id=f"{_ID_PREFIX}{row['number']}",
        status="settled" if settled else "open",
        settled_amount=str(Decimal(row["settled_cents"]).scaleb(-2)) if settled else None,
        **row,
    )

"""hoziron's tables, in SQLite or PostgreSQL. SQLite needs nothing beyond Python, so a plain install can take notices.

What a caller or a tool wrote is stored as ASCII JSON, since PostgreSQL's text cannot hold every string.
"""

import json
import logging
import re
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from subsystems.hosting import Caller
from subsystems.hoziron.failure import Failure, missing_extra

# Entry N takes a database from schema version N to N + 1. Append only, in SQL that both databases accept.
_MIGRATIONS = (
    (
        """CREATE TABLE hoziron_answers (
            digest TEXT PRIMARY KEY, request TEXT NOT NULL, node TEXT NOT NULL, started DOUBLE PRECISION NOT NULL,
            deadline DOUBLE PRECISION NOT NULL, answer TEXT, error TEXT)""",
        """CREATE TABLE hoziron_notices (
            id TEXT PRIMARY KEY, owner TEXT NOT NULL, notice TEXT NOT NULL, received DOUBLE PRECISION NOT NULL,
            state TEXT NOT NULL, detail TEXT)""",
        "CREATE INDEX hoziron_notices_by_state ON hoziron_notices (state, owner)",
        """CREATE TABLE hoziron_runs (
            id TEXT PRIMARY KEY, owner TEXT NOT NULL, workflow TEXT NOT NULL, definition TEXT NOT NULL,
            input TEXT NOT NULL, door_grant TEXT NOT NULL, depth INTEGER NOT NULL, state TEXT NOT NULL,
            output TEXT, error TEXT, started DOUBLE PRECISION NOT NULL, finished DOUBLE PRECISION)""",
        "CREATE INDEX hoziron_runs_by_owner ON hoziron_runs (owner, started)",
        "CREATE INDEX hoziron_runs_by_state ON hoziron_runs (state)",
        """CREATE TABLE hoziron_steps (
            run_id TEXT NOT NULL, name TEXT NOT NULL, started DOUBLE PRECISION NOT NULL, record TEXT NOT NULL,
            PRIMARY KEY (run_id, name))""",
        """CREATE TABLE hoziron_installed (
            node TEXT NOT NULL, name TEXT NOT NULL, digest TEXT NOT NULL, PRIMARY KEY (node, name))""",
    ),
)
_TABLES = ("hoziron_answers", "hoziron_notices", "hoziron_runs", "hoziron_steps", "hoziron_installed")
_MIGRATION_LOCK = 0x686F7A69726F6E
FILE_NAME = "hoziron.db"

log = logging.getLogger(__name__)


class StoreDown(Failure):
    """The message is fit for callers. `cause` is for the operator, and may name hosts and paths."""

    def __init__(self, cause: str):
        super().__init__("hoziron's database cannot be used; the door's log says why")
        self.cause = cause


def owner_of(caller: Caller) -> str:
    return json.dumps([caller.user, caller.org])


class _Sqlite:
    error: type[Exception] = sqlite3.Error
    begin_exclusively: tuple[str, ...] = ("BEGIN IMMEDIATE",)

    def __init__(self, path: Path):
        self._path = path
        self._connection: sqlite3.Connection | None = None

    def connect(self) -> Any:
        if self._connection is None:
            connection = sqlite3.connect(self._path, timeout=30, isolation_level=None, check_same_thread=False)
            connection.execute("PRAGMA journal_mode = WAL")
            self._connection = connection
        return self._connection

    def spell(self, statement: str) -> str:
        return statement

    def explain(self, error: Exception) -> str:
        return f"{self._path}: {error}"


class _Postgres:
    begin_exclusively: tuple[str, ...] = ("BEGIN", f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")

    def __init__(self, url: str):
        if not url.startswith(("postgresql://", "postgres://")):
            raise StoreDown("its URL must start with postgresql://")
        if advice := missing_extra("psycopg"):
            raise StoreDown(advice)
        import psycopg

        self.error: type[Exception] = psycopg.Error
        self._url, self._dial = url, psycopg.connect
        self._connection: Any = None
        try:
            psycopg.conninfo.conninfo_to_dict(url)
        except psycopg.Error:  # its message would quote the password
            raise StoreDown("its URL is malformed") from None

    def connect(self) -> Any:
        """Tries the connection first, so that a restart of the server fails no statement."""
        if self._connection is not None:
            try:
                self._connection.execute("")
            except self.error:
                self._connection.close()
        if self._connection is None or self._connection.closed:
            self._connection = self._dial(self._url, autocommit=True, connect_timeout=10, prepare_threshold=None)
        return self._connection

    def spell(self, statement: str) -> str:
        return re.sub(r":(\w+)", r"%(\1)s", statement)

    def explain(self, error: Exception) -> str:
        return str(error).partition("\n")[0]  # later lines quote data


class Store:
    """Safe to share between threads. Every method blocks, and may raise `StoreDown`."""

    def __init__(self, location: Path | str):
        """`location` is a SQLite file or a PostgreSQL URL."""
        self.location = location
        self._database = _Sqlite(location) if isinstance(location, Path) else _Postgres(location)
        self._lock = threading.Lock()
        self._migrate()

    def rows(self, statement: str, **values: Any) -> list[Any]:
        """Runs and commits one statement, whose parameters are written `:name`."""
        try:
            with self._connected() as connection:
                cursor = connection.execute(self._database.spell(statement), values)
                columns = _columns(cursor)
                return [SimpleNamespace(**dict(zip(columns, row, strict=True))) for row in cursor] if columns else []
        except StoreDown as down:
            log.warning("The database cannot be used: %s", down.cause)
            raise

    def copy_from(self, source: "Store") -> dict[str, int]:
        """Adds the rows that are not here yet, all or none, and counts them for each table."""
        added = {}
        with source._transaction() as reading, self._transaction() as writing:
            for table in _TABLES:
                rows = reading.execute(f"SELECT * FROM {table}")
                columns = _columns(rows)
                insert = f"INSERT INTO {table} ({', '.join(columns)}) VALUES (:{', :'.join(columns)})"
                cursor = writing.cursor()
                cursor.executemany(
                    self._database.spell(f"{insert} ON CONFLICT DO NOTHING"),
                    (dict(zip(columns, row, strict=True)) for row in rows),
                )
                added[table] = max(cursor.rowcount, 0)
        return added

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        with self._lock:
            try:
                yield self._database.connect()
            except self._database.error as error:
                raise StoreDown(self._database.explain(error)) from None

    @contextmanager
    def _transaction(self) -> Iterator[Any]:
        with self._connected() as connection:
            for statement in self._database.begin_exclusively:
                connection.execute(statement)
            try:
                yield connection
                connection.commit()
            finally:
                connection.rollback()

    def _migrate(self) -> None:
        with self._transaction() as connection:
            connection.execute("CREATE TABLE IF NOT EXISTS hoziron_schema (version INTEGER PRIMARY KEY)")
            (version,) = connection.execute("SELECT coalesce(max(version), 0) FROM hoziron_schema").fetchone()
            if version > len(_MIGRATIONS):
                raise StoreDown(
                    f"it has schema version {version}, and this release reads up to {len(_MIGRATIONS)}; "
                    "upgrade fleetdoor"
                )
            for number, statements in enumerate(_MIGRATIONS[version:], start=version + 1):
                for statement in (*statements, f"INSERT INTO hoziron_schema VALUES ({number})"):
                    connection.execute(statement)


def _columns(cursor: Any) -> list[str]:
    return [column[0] for column in cursor.description or ()]

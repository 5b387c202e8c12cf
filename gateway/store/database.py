"""The database of keys and audit events. The same SQL runs on SQLite and on PostgreSQL."""

import asyncio
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any, Protocol, TypeVar

from gateway import CommandError

T = TypeVar("T")
Row = tuple[Any, ...]

PATIENCE = 5.0  # with another writer's lock


class StoreError(CommandError):
    pass


class Database(Protocol):
    """Raises `StoreError`."""

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]: ...

    def insert(self, table: str, rows: Sequence[Row]) -> None: ...

    def writing(self) -> AbstractContextManager[None]:
        """A transaction that no other writer, in any process, overlaps."""

    def reading(self) -> AbstractContextManager[None]:
        """A transaction that sees one state throughout."""

    async def run(self, work: Callable[[], T]) -> T:
        """Does brief work on this database without holding up the event loop."""

    def close(self) -> None: ...


class _Busy(StoreError):
    pass


class _Errors:
    """Turns what SQLite raises within the block into a `StoreError`."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, (sqlite3.Error, OSError)):
            busy = getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
            raise (_Busy if busy else StoreError)(f"{self._path}: {error}") from None


class Sqlite:
    """Brief work runs on the event loop itself: a commit takes less than a hand-over to a thread."""

    def __init__(self, path: Path) -> None:
        self._errors = _Errors(path)
        self._waits = True
        with self._errors:
            path.touch(mode=0o600)
            self._connection = sqlite3.connect(path, timeout=PATIENCE, isolation_level=None, check_same_thread=False)
            self._connection.text_factory = partial(str, errors="replace")  # for a row that was tampered with
            self._use_wal()
            # A commit then survives the death of the process. A power cut may take the last ones, and breaks nothing.
            self._connection.execute("PRAGMA synchronous = NORMAL")
            self._connection.execute("PRAGMA journal_size_limit = 8388608")  # a long reader makes the WAL grow

    def _use_wal(self) -> None:
        deadline = monotonic() + PATIENCE
        while True:
            try:
                self._connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:  # this statement does not wait for a lock by itself
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or monotonic() > deadline:
                    raise

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        with self._errors:
            return self._connection.execute(sql, parameters).fetchall()

    def insert(self, table: str, rows: Sequence[Row]) -> None:
        with self._errors:
            self._connection.executemany(f"INSERT INTO {table} VALUES ({','.join('?' * len(rows[0]))})", rows)

    def writing(self) -> AbstractContextManager[None]:
        return self._transaction("BEGIN IMMEDIATE")

    def reading(self) -> AbstractContextManager[None]:
        return self._transaction("BEGIN")

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        with self._errors, self._connection as connection:
            connection.execute(begin)
            yield

    async def run(self, work: Callable[[], T]) -> T:
        if self._waits:
            self._waits = False
            self.query("PRAGMA busy_timeout = 0")
        deadline = monotonic() + PATIENCE
        while True:
            try:
                return work()
            except _Busy:
                if monotonic() > deadline:
                    raise
            await asyncio.sleep(0.001)

    def close(self) -> None:
        self._connection.close()

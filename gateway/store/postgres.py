"""The database on PostgreSQL, for replicas.

Within a transaction, a statement that gives no rows waits and travels with the next that does, or with the commit. A
group of audit events then takes two round trips, and the writers' lock is held for only one of them.
"""

import asyncio
import os
import re
import socket
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import lru_cache
from typing import Any, TypeVar

import psycopg
from psycopg.adapt import Transformer
from psycopg.pq import ExecStatus
from psycopg.sql import Literal

from gateway.store.database import PATIENCE, Row, StoreError

T = TypeVar("T")

_WRITERS_LOCK = 0x666C656574
# Neither a dead server nor a frozen replica that holds the lock may keep the others waiting for long.
_CONNECTING: dict[str, Any] = {"connect_timeout": 3, "tcp_user_timeout": 5000, "client_encoding": "utf8"}
_CONNECTING |= {"keepalives_idle": 2, "keepalives_interval": 1}
_SETTINGS = "SET lock_timeout = '4s'; SET idle_in_transaction_session_timeout = '3s'"
_WRITING = f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({_WRITERS_LOCK})"
_READING = "BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL idle_in_transaction_session_timeout = 0"
_MOST_WAITING = 8  # statements


@lru_cache(4096, typed=True)
def _quoted(value: object) -> str:
    try:
        return Literal(value).as_string()
    except psycopg.Error as error:  # a NUL
        raise _failure(error) from None


def _literals(values: Sequence[object]) -> list[str]:
    """Statements that travel together cannot have bound parameters."""
    return [
        str(value) if type(value) is int else f"E'\\\\x{value.hex()}'" if type(value) is bytes else _quoted(value)
        for value in values
    ]


class Postgres:
    """One connection, used by one thread, and made again after it breaks."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._connection: psycopg.Connection[Row] | None = None
        self._thread = ThreadPoolExecutor(1)
        self._waiting: list[str] | None = None  # within a transaction

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        if parameters:
            sql = sql.replace("%", "%%").replace("?", "%s") % tuple(_literals(parameters))
        if self._waiting is None:
            return self._execute(sql)
        self._waiting.append(sql)
        return self._send(self._waiting) if sql.startswith("SELECT") or len(self._waiting) > _MOST_WAITING else []

    def insert(self, table: str, rows: Sequence[Row]) -> None:
        self.query(f"INSERT INTO {table} VALUES ({'),('.join([','.join(_literals(row)) for row in rows])})")

    def writing(self) -> AbstractContextManager[None]:
        return self._transaction(_WRITING)

    def reading(self) -> AbstractContextManager[None]:
        return self._transaction(_READING)

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        self._connect()
        self._waiting = waiting = [begin]
        try:
            yield
            waiting.append("COMMIT")
            self._send(waiting)
        except BaseException:
            if self._connection is not None:
                self._connection.close()  # which rolls back, whatever state it is in
            raise
        finally:
            self._waiting = None

    def _send(self, waiting: list[str]) -> list[Row]:
        statements = ";".join(waiting)
        waiting.clear()
        return self._execute(statements)

    def _connect(self) -> psycopg.Connection[Row]:
        if self._connection is None or (self._connection.closed and self._waiting is None):
            try:
                self._connection = psycopg.connect(self._url, autocommit=True, **_CONNECTING)
                self._connection.execute(_SETTINGS)
            except psycopg.Error as error:
                raise _failure(error) from None
        return self._connection

    def _execute(self, statements: str) -> list[Row]:
        """The rows of the last. One call to libpq, in which the event loop's thread has the interpreter to itself."""
        connection = self._connect()
        try:
            result = connection.pgconn.exec_(statements.encode())
            if result.status == ExecStatus.COMMAND_OK:
                return []
            if result.status != ExecStatus.TUPLES_OK:
                raise _failure(result.get_error_message())
            reader = Transformer(connection)
            reader.set_pgresult(result)
            return reader.load_rows(0, result.ntuples, tuple)
        except psycopg.Error as error:
            raise _failure(error) from None

    async def run(self, work: Callable[[], T]) -> T:
        try:
            async with asyncio.timeout(PATIENCE):
                return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except TimeoutError:
            self._cut()
            raise StoreError(f"cluster.database: no answer within {PATIENCE:g} s") from None

    def _cut(self) -> None:
        """Frees the thread from a server that has stopped answering."""
        with suppress(psycopg.Error, OSError):
            if self._connection is not None:
                with socket.socket(fileno=os.dup(self._connection.fileno())) as duplicate:
                    duplicate.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._cut()
        self._thread.shutdown(cancel_futures=True)
        if self._connection is not None:
            self._connection.close()


def _failure(cause: object) -> StoreError:
    first_line = str(cause).partition("\n")[0]
    return StoreError("cluster.database: " + re.sub(r"://[^@\s]*@", "://", first_line))

"""The database on PostgreSQL, for replicas."""

import asyncio
import os
import re
import socket
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TypeVar

import psycopg

from gateway.store.database import PATIENCE, Row, StoreError

T = TypeVar("T")

_WRITERS_LOCK = 0x666C656574
# Neither a dead server nor a frozen replica that holds the lock may keep the others waiting for long.
_CONNECTING = {"connect_timeout": 3, "tcp_user_timeout": 5000, "keepalives_idle": 2, "keepalives_interval": 1}
_SETTINGS = "SET lock_timeout = '4s'; SET idle_in_transaction_session_timeout = '3s'"
_READING = "BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL idle_in_transaction_session_timeout = 0"


class Postgres:
    """One connection, used by one thread, and made again after it breaks."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._connection: psycopg.Connection[Row] | None = None
        self._thread = ThreadPoolExecutor(1)
        self._in_transaction = False

    @contextmanager
    def _connected(self) -> Iterator[psycopg.Connection[Row]]:
        try:
            if self._connection is None or (self._connection.closed and not self._in_transaction):
                self._connection = psycopg.connect(self._url, autocommit=True, **_CONNECTING)  # type: ignore[arg-type]
                self._connection.execute(_SETTINGS)
            yield self._connection
        except psycopg.Error as error:
            cause = re.sub(r"://[^@\s]*@", "://", str(error).partition("\n")[0])
            raise StoreError(f"cluster.database: {cause}") from None

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        with self._connected() as connection:
            cursor = connection.execute(sql.replace("?", "%s").encode(), parameters or None)
            return cursor.fetchall() if cursor.description else []

    def insert(self, table: str, rows: Sequence[Row]) -> None:
        with self._connected() as connection, connection.cursor().copy(f"COPY {table} FROM STDIN".encode()) as copy:
            for row in rows:
                copy.write_row(row)

    def writing(self) -> AbstractContextManager[None]:
        return self._transaction(f"BEGIN; SELECT pg_advisory_xact_lock({_WRITERS_LOCK})")

    def reading(self) -> AbstractContextManager[None]:
        return self._transaction(_READING)

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        with self._connected() as connection:
            self._in_transaction = True
            try:
                connection.execute(begin.encode())
                yield
                connection.execute("COMMIT")
            except BaseException:
                connection.close()  # which rolls back, whatever state it is in
                raise
            finally:
                self._in_transaction = False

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

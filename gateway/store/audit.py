"""The audit log: a chain of keyed hashes.

Each event's *state* is the keyed hash of the state before it and the event. A row shows half of its state, and only the
head holds a whole one, so rows cannot be cut from the end and the head moved back. The *base*, from which checking
starts, moves forward with retention, and is masked so that the head cannot be copied into it.
"""

import hashlib
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from msgspec import Struct
from msgspec.json import encode

from gateway.protocol.events import Category, Event
from gateway.store.database import Database, Row

_SHOWN = 16
_BATCH = 1000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_COLUMNS = "seq, time, actor, category, action, target, outcome, duration, count"


class Entry(Struct):
    seq: int
    time: str
    actor: str
    category: str
    action: str
    target: str
    outcome: str
    duration_ms: float
    count: int


class BrokenChain(Exception):
    pass


def moment(text: str, *, ahead: bool = False) -> int:
    """Microseconds since 1970, from ISO-8601 (UTC unless it says otherwise) or a span such as `15m`. Or ValueError."""
    try:
        if span := re.fullmatch(r"(\d{1,9})([smhd])", text.strip()):
            when = datetime.now(UTC) + timedelta(seconds=int(span[1]) * _UNITS[span[2]] * (1 if ahead else -1))
        else:
            when = datetime.fromisoformat(text.strip())
        return (when.replace(tzinfo=when.tzinfo or UTC).astimezone(UTC) - _EPOCH) // timedelta(microseconds=1)
    except (ValueError, OverflowError):
        raise ValueError(
            f"{text[:50]!r} is not a time; write 2027-01-31, 2027-01-31T12:00:00Z, 15m, 12h or 30d"
        ) from None


def spelled(microseconds: int) -> str:
    return (_EPOCH + timedelta(microseconds=microseconds)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class AuditLog:
    def __init__(self, database: Database, key: bytes) -> None:
        self._database = database
        self._keyed = hashlib.blake2b(key=key, digest_size=32)
        # Of the last group: its first event, how many were known to be stored, how many were tried, and the last row.
        self._attempt: tuple[Event | None, int, int, tuple[int, bytes]] = None, 0, 0, (0, b"")

    def _after(self, state: bytes, row: object) -> bytes:
        digest = self._keyed.copy()
        digest.update(state + encode(row))
        return digest.digest()

    def _masked(self, seq: int, state: bytes) -> bytes:
        return bytes(a ^ b for a, b in zip(state, self._after(b"mask", seq), strict=False))

    @property
    def name(self) -> str:
        """Tells this chain from those with other secrets."""
        return self._after(b"name", 0)[:8].hex()

    def begin(self) -> None:
        first = self._after(b"begin", 0)
        self._database.insert("chain", [("head", 0, first), ("base", 0, self._masked(0, first))])

    def _end(self, name: str) -> tuple[int, bytes]:
        rows = self._database.query("SELECT seq, state FROM chain WHERE name = ?", [name])
        if not rows or not isinstance(rows[0][0], int) or not isinstance(rows[0][1], bytes):
            raise BrokenChain(f"the chain's {name} was removed")
        seq, state = rows[0]
        return seq, self._masked(seq, state) if name == "base" else state

    def append(self, events: Sequence[Event]) -> None:
        """After a failure, give the same events again, and any others after them: a commit may outlive its reply."""
        with self._database.writing():
            first, stored, tried, last_row = self._attempt
            if events[0] is not first:
                stored = 0
            elif self._database.query("SELECT 1 FROM audit WHERE seq = ? AND mac = ?", last_row):
                stored = tried
            if events[stored:]:
                self._attempt = events[0], stored, len(events), self.extend(events[stored:])

    def extend(self, events: Sequence[Event]) -> tuple[int, bytes]:
        """Within a transaction that is already open. Returns the last row's number and mark."""
        try:
            seq, state = self._end("head")
        except BrokenChain:  # go on recording: the break stays visible
            seq, state = self._database.query("SELECT coalesce(max(seq), 0) FROM audit")[0][0], b""
        rows = []
        for each in events:
            seq += 1
            state = self._after(state, (seq, *each))
            rows.append((seq, *each, state[:_SHOWN]))
        self._database.insert("audit", rows)
        self._database.query("UPDATE chain SET seq = ?, state = ? WHERE name = 'head'", [seq, state])
        return seq, state[:_SHOWN]

    def _follow(self, seq: int, state: bytes, rows: list[Row]) -> tuple[int, bytes]:
        for row in rows:
            seq += 1
            if row[0] != seq:
                raise BrokenChain(f"event {seq} was removed")
            state = self._after(state, row[:-1])
            if state[:_SHOWN] != row[-1]:
                raise BrokenChain(f"event {seq} was changed, or events before it were removed")
        return seq, state

    def rows_after(self, seq: int) -> list[Row]:
        return self._database.query(
            f"SELECT {_COLUMNS}, mac FROM audit WHERE seq > ? ORDER BY seq LIMIT {_BATCH}", [seq]
        )

    def verify(self) -> int:
        """The number of events. Raises `BrokenChain`."""
        with self._database.reading():
            base, state = self._end("base")
            if early := self._database.query("SELECT seq FROM audit WHERE seq <= ? LIMIT 1", [base]):
                raise BrokenChain(f"event {early[0][0]} was added before the chain's start")
            seq = base
            while rows := self.rows_after(seq):
                seq, state = self._follow(seq, state, rows)
            if (seq, state) != self._end("head"):
                raise BrokenChain(f"events after {seq} were removed")
            return seq - base

    def prune(self, before: int) -> int:
        """Drops a batch of the oldest events, and says how many. Raises `BrokenChain` rather than drop evidence."""
        with self._database.writing():
            seq, state = self._end("base")
            rows = self.rows_after(seq)
            old = rows[: next((index for index, row in enumerate(rows) if not _is_before(row, before)), len(rows))]
            if old:
                seq, state = self._follow(seq, state, old)
                self._database.query("DELETE FROM audit WHERE seq <= ?", [seq])
                update = "UPDATE chain SET seq = ?, state = ? WHERE name = 'base'"
                self._database.query(update, [seq, self._masked(seq, state)])
            return len(old)

    def search(self, limit: int, category: str | None, actor: str | None, since: str | None) -> list[Entry]:
        """Newest first. Raises ValueError for a bad filter."""
        if category is not None and category not in set(Category):
            raise ValueError(f"{category[:50]!r} is not a category; the choices are {', '.join(Category)}")
        after = None if since is None else moment(since)
        filters = {"category = ?": category, "actor = ?": actor, "time >= ?": after}
        if after is not None:  # without this bound, a search that finds few rows would read them all
            filters["seq >= ?"] = self._first_since(after)
        chosen = {clause: value for clause, value in filters.items() if value is not None}
        where = " AND ".join(chosen).replace("time >=", "time + 0 >=") or "1 = 1"  # `+ 0` keeps the order's index
        sql = f"SELECT {_COLUMNS} FROM audit WHERE {where} ORDER BY seq DESC LIMIT ?"
        rows = self._database.query(sql, [*chosen.values(), limit])
        return [Entry(row[0], spelled(row[1]), *row[2:7], row[7] / 1000, row[8]) for row in rows]  # type: ignore[call-arg]

    def _first_since(self, after: int) -> int:
        """Writers' clocks and turns put events slightly out of order, so this looks at the first few thousand."""
        sql = "SELECT min(seq) FROM (SELECT seq FROM audit WHERE time >= ? ORDER BY time LIMIT 10000) AS earliest"
        first: int | None = self._database.query(sql, [after])[0][0]
        return 2**62 if first is None else first


def _is_before(row: Row, time: int) -> bool:
    return isinstance(row[1], int) and row[1] < time

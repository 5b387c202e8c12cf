"""Copying one database's keys and audit log into another, whose chain may have another secret."""

from gateway.store.audit import BrokenChain
from gateway.store.database import StoreError
from gateway.store.state import State


def move(source: State, target: State) -> tuple[int, int]:
    """All or nothing. Run again, it copies only what is new. Returns the numbers of keys and events."""
    try:
        source.audit.verify()
    except BrokenChain as error:  # chaining the events anew would hide that
        raise StoreError(f"the audit chain is broken, so nothing was copied: {error}") from None
    mark, events = f"moved {source.audit.name}", 0
    with source.database.reading(), target.database.writing():
        keys = target.keys.adopt(source.keys.all())
        done = target.database.query("SELECT value FROM counters WHERE name = ?", [mark])
        seq = done[0][0] if done else 0
        while rows := source.audit.rows_after(seq):
            target.audit.extend([row[1:-1] for row in rows])
            seq, events = rows[-1][0], events + len(rows)
        target.database.query("DELETE FROM counters WHERE name = ?", [mark])
        target.database.query("INSERT INTO counters VALUES (?, ?)", [mark, seq])
    return keys, events

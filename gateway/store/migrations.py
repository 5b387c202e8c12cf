"""The schema, as the steps that lead to it. A released step is never changed: add another."""

from collections.abc import Callable

from gateway.store.database import Database, Sqlite, StoreError

STEPS: list[list[str]] = [
    [
        """CREATE TABLE keys (hash TEXT PRIMARY KEY, name TEXT NOT NULL, role TEXT NOT NULL, org TEXT NOT NULL,
            created BIGINT NOT NULL, expires BIGINT, revoked BIGINT)""",
        "CREATE INDEX keys_by_name ON keys (name)",
        "INSERT INTO counters VALUES ('keys', 0)",
        """CREATE TABLE audit (seq {row_number} PRIMARY KEY, time BIGINT NOT NULL, actor TEXT NOT NULL,
            category TEXT NOT NULL, action TEXT NOT NULL, target TEXT NOT NULL, outcome TEXT NOT NULL,
            duration BIGINT NOT NULL, count BIGINT NOT NULL, mac {bytes} NOT NULL)""",
        "CREATE INDEX audit_by_actor ON audit (actor, seq)",
        "CREATE INDEX audit_by_category ON audit (category, seq)",
        "CREATE INDEX audit_by_time ON audit (time)",
        "CREATE TABLE chain (name TEXT PRIMARY KEY, seq BIGINT NOT NULL, state {bytes} NOT NULL)",
    ],
]


def migrate(database: Database, created: Callable[[], None]) -> None:
    """`created` runs within the transaction that makes a new database."""
    on_sqlite = isinstance(database, Sqlite)
    types = {"row_number": "INTEGER" if on_sqlite else "BIGINT", "bytes": "BLOB" if on_sqlite else "BYTEA"}
    try:
        if _version(database) == len(STEPS):
            return
    except StoreError:
        pass  # it is new, or the same error follows
    with database.writing():
        database.query("CREATE TABLE IF NOT EXISTS counters (name TEXT PRIMARY KEY, value BIGINT NOT NULL)")
        version = _version(database)
        if version > len(STEPS):
            raise StoreError(f"the database has format {version}, from a newer fleetdoor; this one reads {len(STEPS)}")
        for step in STEPS[version:]:
            for statement in step:
                database.query(statement.format(**types))
        database.query("DELETE FROM counters WHERE name = 'schema'")
        database.query("INSERT INTO counters VALUES ('schema', ?)", [len(STEPS)])
        if version == 0:
            created()


def _version(database: Database) -> int:
    rows = database.query("SELECT value FROM counters WHERE name = 'schema'")
    return int(rows[0][0]) if rows else 0

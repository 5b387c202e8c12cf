"""One connection to everything that a door has stored."""

from gateway import extra
from gateway.config.schema import Config
from gateway.store.audit import AuditLog
from gateway.store.database import Database, Sqlite, StoreError
from gateway.store.keys import Keys
from gateway.store.migrations import migrate
from gateway.store.secret import Secret

DATABASE_FILE = "fleetdoor.db"


def secret_of(config: Config) -> Secret:
    if (
        not config.cluster
        and (config.state_dir / DATABASE_FILE).exists()
        and not (config.state_dir / "secret").exists()
    ):
        # A new one would break the audit chain for good.
        raise StoreError(f"{config.state_dir} has a database and has lost its secret file; restore that from a backup")
    return Secret(config.state_dir, config.cluster.secret if config.cluster else "")


def _open(config: Config) -> Database:
    if config.cluster is None:
        return Sqlite(config.state_dir / DATABASE_FILE)
    with extra("cluster"):
        from gateway.store.postgres import Postgres

    return Postgres(config.cluster.database)


class State:
    def __init__(self, config: Config, *, create: bool = True) -> None:
        file = config.state_dir / DATABASE_FILE
        if not (create or config.cluster or (file.exists() and file.stat().st_size)):
            raise StoreError(f"there is no audit log in {config.state_dir}; name the door's config with --config")
        secret = secret_of(config)
        self.database = _open(config)
        self.audit = AuditLog(self.database, secret.key("audit"))
        self.keys = Keys(self.database, self.audit if config.audit.enabled else None)
        migrate(self.database, self.audit.begin)

    def close(self) -> None:
        self.database.close()

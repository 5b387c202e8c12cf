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
    return Secret(config.state_dir, config.cluster.secret if config.cluster else "")


def _open(config: Config) -> Database:
    if config.cluster is None:
        return Sqlite(config.state_dir / DATABASE_FILE)
    with extra("cluster"):
        from gateway.store.postgres import Postgres

    return Postgres(config.cluster.database)


class State:
    def __init__(self, config: Config, *, create: bool = True) -> None:
        if not (create or config.cluster or (config.state_dir / DATABASE_FILE).exists()):
            raise StoreError(f"there is no audit log in {config.state_dir}; name the door's config with --config")
        secret = secret_of(config)
        self.database = _open(config)
        self.audit = AuditLog(self.database, secret.key("audit"))
        self.keys = Keys(self.database, self.audit if config.audit.enabled else None)
        migrate(self.database, self.audit.begin)

    def close(self) -> None:
        self.database.close()

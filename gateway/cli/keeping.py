"""`keys` and `audit`."""

import sys
from contextlib import closing
from pathlib import Path
from time import time_ns

from msgspec.structs import replace

from gateway import CommandError
from gateway.cli.listening import admin_socket
from gateway.cli.terminal import print_json, table
from gateway.config.load import load, locate
from gateway.config.roles import roles_of
from gateway.config.typed import suggest
from gateway.protocol.jsonrpc import encode
from gateway.store.audit import BrokenChain, moment, spelled
from gateway.store.moving import move
from gateway.store.state import State


def create_key(path: Path | None, name: str, role: str, org: str, expires: str | None) -> None:
    config = load(path)
    if role not in roles_of(config):
        raise CommandError(f"there is no role {role!r}; {suggest(role, roles_of(config))}")
    try:
        until = None if expires is None else moment(expires, ahead=True)
    except ValueError as error:
        raise CommandError(f"--expires: {error}") from None
    if until is not None and until <= time_ns() // 1000:
        raise CommandError(f"--expires: {spelled(until)} has passed")
    with closing(State(config)) as state:
        print(state.keys.create(name, role, org, until))


def list_keys(path: Path | None, *, as_json: bool) -> None:
    with closing(State(locate(path))) as state:
        found = state.keys.all()
    columns = ("name", "role", "org", "state", "created", "expires")
    rows = [
        (k.name, k.role, k.org or None, k.state, spelled(k.created), k.expires and spelled(k.expires)) for k in found
    ]
    if as_json:
        print_json(encode([dict(zip(columns, row, strict=True)) for row in rows]))
    else:
        table([column.upper() for column in columns], [[cell or "-" for cell in row] for row in rows])


def revoke_key(path: Path | None, name: str) -> None:
    with closing(State(locate(path))) as state:
        state.keys.revoke(name)
    print(f"Revoked {name}", file=sys.stderr)


def search_audit(
    path: Path | None, limit: int, category: str | None, actor: str | None, since: str | None, *, as_json: bool
) -> None:
    with closing(State(locate(path), create=False)) as state:
        try:
            entries = state.audit.search(limit, category, actor, since)
        except ValueError as error:
            raise CommandError(str(error)) from None
    if as_json:
        print_json(encode(entries))
        return
    rows = [
        (e.time, e.actor, e.category, e.action, e.target, e.outcome, f"{e.duration_ms:.1f}", e.count) for e in entries
    ]
    table(("TIME", "ACTOR", "CATEGORY", "ACTION", "TARGET", "OUTCOME", "MS", "COUNT"), rows)


def verify_audit(path: Path | None) -> int:
    with closing(State(locate(path), create=False)) as state:
        try:
            print(f"The chain is whole: {state.audit.verify()} events.")
        except BrokenChain as error:
            print(f"The chain is BROKEN: {error}.")
            return 1
    return 0


def migrate(path: Path | None) -> None:
    config = load(path)
    if config.cluster is None:
        raise CommandError(f"{config.path} has no [cluster] to move the state to")
    with (
        closing(State(replace(config, cluster=None), create=False)) as source,
        admin_socket(config.state_dir) as unused,
        closing(State(config)) as target,
    ):
        if unused is None:
            raise CommandError("a door is running on this state directory; stop it first")
        keys, events = move(source, target)
    print(f"Copied {keys} keys and {events} audit events. The SQLite file is left as it was.")

"""`python -m subsystems.hoziron hoziron.toml` serves. The other commands are for operators."""

import argparse
import json
import os
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from subsystems.hosting import data_directory
from subsystems.hoziron.door import Door
from subsystems.hoziron.loading import load
from subsystems.hoziron.node import Node
from subsystems.hoziron.notices import Notices
from subsystems.hoziron.parts import Parts
from subsystems.hoziron.store import FILE_NAME, Store, StoreDown
from subsystems.hoziron.tools import Hoziron

_COMMANDS = ("serve", "check", "notices", "migrate")


def serve(config: Path) -> None:
    @asynccontextmanager
    async def lifespan(_: object) -> AsyncIterator[Parts]:
        parts = Parts(definitions, store, node, door, app.stopping)
        async with parts.running():
            yield parts

    definitions = load(config)
    app = Hoziron(lifespan)
    door = Door()
    store = Store(os.environ.get("FLEETDOOR_DATABASE") or data_directory() / FILE_NAME)
    node = Node(os.environ.get("FLEETDOOR_NODE") or "local", data_directory())
    # Ctrl-C then ends the process as SIGTERM does, without waiting for the threads of unfinished runs.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    app.serve(streaming=True)


def _existing(state: str) -> Store:
    if "://" in state:
        return Store(state)
    if not (path := Path(state) / FILE_NAME).is_file():
        raise SystemExit(f"There is no {path}. Give hoziron's data directory: STATE_DIR/apps/hoziron.")
    return Store(path)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m subsystems.hoziron", description=__doc__)
    command = parser.add_subparsers(dest="command", required=True).add_parser
    command("serve", help="serve behind the door (the default)").add_argument("config", type=Path)
    command("check", help="check a hoziron.toml").add_argument("config", type=Path)
    notices = command("notices", help="print, as JSON lines, the notices of loss that no agent has taken")
    notices.add_argument("state", help="hoziron's data directory, or a PostgreSQL URL")
    notices.add_argument("--handled", metavar="NOTICE_ID", help="mark this notice as dealt with")
    migrate = command("migrate", help="copy SQLite state into PostgreSQL, while the door is stopped")
    migrate.add_argument("directory", help="hoziron's data directory")
    migrate.add_argument("url", help="postgresql://USER@HOST/DATABASE")
    return parser


def main() -> None:
    arguments = sys.argv[1:]
    if arguments and arguments[0] not in (*_COMMANDS, "-h", "--help"):
        arguments.insert(0, "serve")
    options = _parser().parse_args(arguments)
    if options.command == "serve":
        serve(options.config)
    elif options.command == "check":
        load(options.config)
        print(f"{options.config} is valid.")
    elif options.command == "migrate":
        source = _existing(options.directory)
        for table, count in Store(options.url).copy_from(source).items():
            print(f"{table}: {count} copied")
    elif options.handled is None:
        for notice in Notices(_existing(options.state)).unhandled():
            print(json.dumps(notice))
    elif not Notices(_existing(options.state)).settle(options.handled, "handled", "by an operator"):
        raise SystemExit(f"There is no notice {options.handled!r}.")


if __name__ == "__main__":
    try:
        main()
    except StoreDown as down:
        raise SystemExit(f"Cannot use hoziron's database: {down.cause}") from None

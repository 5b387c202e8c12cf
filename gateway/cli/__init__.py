"""The `fleetdoor` command."""

import gc
from typing import Annotated

import typer

from gateway import CommandError, __version__
from gateway.cli.commands import asking, login, onboarding, running, state, status
from gateway.cli.terminal import complain

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for group in (running, asking, status, onboarding, state, login):
    app.add_typer(group.commands)


def _version(asked: bool) -> None:
    if asked:
        print(f"fleetdoor {__version__}")
        raise typer.Exit


@app.callback()
def root(version: Annotated[bool, typer.Option("--version", callback=_version, is_eager=True)] = False) -> None:
    """One MCP endpoint in front of a fleet of apps."""


def collect_rarely() -> None:
    gc.set_threshold(20_000)  # imports and requests make many objects, and few cycles


def main() -> None:
    collect_rarely()
    try:
        app(prog_name="fleetdoor")
    except CommandError as error:
        complain(str(error))
        raise SystemExit(2) from None
    finally:
        gc.freeze()  # spares the interpreter a last search through all that was imported

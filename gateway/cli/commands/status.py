"""The console, in a terminal."""

from typing import Annotated

import typer

from gateway.cli.commands import AsJson, ConfigOption, Url

commands = typer.Typer()


@commands.command()
def status(
    url: Url = None,
    app: Annotated[str | None, typer.Option(metavar="NAME", help="Only this app, with its recent output.")] = None,
    as_json: AsJson = False,
    config: ConfigOption = None,
) -> None:
    """Show each app's state, calls, latency and last error. It wakes no app."""
    from gateway.cli.client import DoorClient
    from gateway.cli.status import show

    show(DoorClient(url, config), app, as_json=as_json)

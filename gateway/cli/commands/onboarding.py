"""Commands that bring a user's servers and clients to the door."""

from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.commands import ConfigFile

commands = typer.Typer()

_CLIENTS = "claude-desktop, claude-code, cursor, vscode, codex, gemini, windsurf or zed"


@commands.command()
def init(config: ConfigFile = None) -> None:
    """Write a config that includes this machine's MCP clients' files. It changes none of them."""
    from gateway.cli.init import run

    run(config)


@commands.command()
def connect(
    client: Annotated[str, typer.Argument(help=_CLIENTS, show_default=False)],
    config: Annotated[Path | None, typer.Option("--config", help="Default: ./fleetdoor.toml")] = None,
    stdio: Annotated[bool, typer.Option("--stdio", help="The client starts its own door, and needs no key.")] = False,
    url: Annotated[str | None, typer.Option("--url", help="The endpoint of a door elsewhere.")] = None,
    view: Annotated[str | None, typer.Option("--view", metavar="NAME", help="Connect to this view.")] = None,
) -> None:
    """Print what to paste into a client's config. The snippet alone goes to stdout."""
    from gateway.cli.connect import run

    if stdio and (url or view):
        raise typer.BadParameter("--stdio takes no --url or --view")
    run(client, config, stdio=stdio, url=url, view=view)

"""Signing in to a remote app."""

from typing import Annotated

import typer

from gateway.cli.commands import ConfigOption

commands = typer.Typer()


@commands.command()
def login(
    app: Annotated[str, typer.Argument(help='An app whose oauth.grant is "authorization_code".', show_default=False)],
    config: ConfigOption = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the URL to open.")] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The redirect's port on 127.0.0.1. 0: any.")] = 0,
) -> None:
    """Sign the door in to a remote app. Every caller who may use the app then acts as you."""
    import asyncio

    from gateway.cli.login import run
    from gateway.config.load import load

    asyncio.run(run(load(config), app, port, browser=not no_browser))

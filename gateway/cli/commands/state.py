"""Commands on the state directory. They work whether or not the door is running."""

import typer

commands = typer.Typer()

"""Commands that bring a user's servers and clients to the door."""

import typer

commands = typer.Typer()

"""Signing in to a remote app."""

import typer

commands = typer.Typer()

"""Commands that ask a running door."""

from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.commands import URL_HELP, AsJson, ConfigOption, Url

commands = typer.Typer()


@commands.command()
def gate(
    url: Url = None,
    expect: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Apps that must be in the fleet.")] = None,
    wait: Annotated[float, typer.Option(min=0, metavar="SECS", help="Keep trying for this long.")] = 0,
    as_json: AsJson = False,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a JUnit report.")] = None,
    baseline: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Fail if a tool in this manifest is gone or requires a new argument."),
    ] = None,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="If the gate passes, write the manifest.")] = None,
    config: ConfigOption = None,
) -> None:
    """The release gate. Exit 0 if every app answered, 1 if not, 2 if the door could not be asked."""
    from gateway.cli.client import DoorClient
    from gateway.cli.gate import run

    expected = [name.strip() for name in ",".join(expect or ()).split(",") if name.strip()]
    client = DoorClient(url, config)
    raise typer.Exit(run(client, expected, wait, as_json=as_json, junit=junit, baseline=baseline, save=save))


@commands.command()
def tools(url: Url = None, as_json: AsJson = False, config: ConfigOption = None) -> None:
    """List the fleet's tools."""
    from gateway.cli import looking
    from gateway.cli.client import DoorClient

    raise typer.Exit(looking.tools(DoorClient(url, config), as_json=as_json))


@commands.command()
def call(
    tool: str,
    arguments: Annotated[str, typer.Argument(metavar="[JSON]", help="An object, or - to read stdin.")] = "{}",
    url: Annotated[str | None, typer.Option("--url", help=URL_HELP)] = None,
    as_json: AsJson = False,
    config: ConfigOption = None,
) -> None:
    """Call a tool. Exit 0, 1 if the call failed, 2 if the door could not be asked."""
    from gateway.cli import looking
    from gateway.cli.client import DoorClient

    raise typer.Exit(looking.call(DoorClient(url, config), tool, arguments, as_json=as_json))

"""The `fleetdoor` command. Each subcommand imports what it needs when it runs, so that all start quickly."""

from pathlib import Path
from typing import Annotated

import typer

from gateway import CommandError, __version__
from gateway.cli.terminal import complain

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

ConfigFile = Annotated[Path | None, typer.Argument(help="Default: ./fleetdoor.toml", show_default=False)]
ConfigOption = Annotated[Path | None, typer.Option("--config", help="The config that names the state directory.")]
_URL_HELP = "The endpoint, such as http://127.0.0.1:8200/v1/mcp. Default: the local door, as its admin."
Url = Annotated[str | None, typer.Argument(help=_URL_HELP, show_default=False)]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]


def _version(asked: bool) -> None:
    if asked:
        print(f"fleetdoor {__version__}")
        raise typer.Exit


@app.callback()
def root(version: Annotated[bool, typer.Option("--version", callback=_version, is_eager=True)] = False) -> None:
    """One MCP endpoint in front of a fleet of apps."""


@app.command()
def serve(
    config: ConfigFile = None,
    listen: Annotated[str | None, typer.Option(metavar="ADDR", help="HOST:PORT or unix:PATH")] = None,
    demo: Annotated[bool, typer.Option("--demo", help="Serve the demo fleet.")] = False,
) -> None:
    """Run the door."""
    from importlib.resources import files

    from gateway.config.load import load

    if demo and config:
        raise typer.BadParameter("give a config or --demo, not both")
    loaded = load(Path(str(files("subsystems") / "demo.toml")) if demo else config, listen)
    from gateway.cli import serving

    serving.serve(loaded)


@app.command()
def stdio(config: ConfigFile = None) -> None:
    """Run the door on stdin and stdout, for a desktop client."""
    from gateway.cli import serving
    from gateway.config.load import load

    serving.stdio(load(config))


@app.command()
def check(config: ConfigFile = None) -> None:
    """Validate a config without serving. Exit 0 or 2."""
    from gateway.config.load import DEFAULT_PATH, load

    path = config or DEFAULT_PATH
    loaded = load(path)
    for problem in loaded.problems.values():
        complain(f"{path}: {problem}")
    if loaded.problems:
        raise typer.Exit(2)
    print(f"{path} is valid. Apps: {', '.join(loaded.apps) or 'none'}")


@app.command()
def gate(
    url: Url = None,
    expect: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Apps that must be in the fleet.")] = None,
    wait: Annotated[float, typer.Option(min=0, metavar="SECS", help="Keep trying for this long.")] = 0,
    as_json: AsJson = False,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a JUnit report.")] = None,
    config: ConfigOption = None,
) -> None:
    """The release gate. Exit 0 if every app answered, 1 if not, 2 if the door could not be asked."""
    from gateway.cli.client import DoorClient
    from gateway.cli.gate import run

    expected = [name.strip() for name in ",".join(expect or ()).split(",") if name.strip()]
    raise typer.Exit(run(DoorClient(url, config), expected, wait, as_json=as_json, junit=junit))


@app.command()
def tools(url: Url = None, as_json: AsJson = False, config: ConfigOption = None) -> None:
    """List the fleet's tools."""
    from gateway.cli import looking
    from gateway.cli.client import DoorClient

    raise typer.Exit(looking.tools(DoorClient(url, config), as_json=as_json))


@app.command()
def call(
    tool: str,
    arguments: Annotated[str, typer.Argument(metavar="[JSON]", help="An object, or - to read stdin.")] = "{}",
    url: Annotated[str | None, typer.Option("--url", help=_URL_HELP)] = None,
    as_json: AsJson = False,
    config: ConfigOption = None,
) -> None:
    """Call a tool. Exit 0, 1 if the call failed, 2 if the door could not be asked."""
    from gateway.cli import looking
    from gateway.cli.client import DoorClient

    raise typer.Exit(looking.call(DoorClient(url, config), tool, arguments, as_json=as_json))


def main() -> None:
    try:
        app(prog_name="fleetdoor")
    except CommandError as error:
        complain(str(error))
        raise SystemExit(2) from None

"""Commands that take a config and run, or could run, a door."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.commands import ConfigFile
from gateway.cli.terminal import complain

commands = typer.Typer()


@commands.command()
def serve(
    config: ConfigFile = None,
    listen: Annotated[str | None, typer.Option(metavar="ADDR", help="HOST:PORT or unix:PATH")] = None,
    workers: Annotated[int, typer.Option(min=1, max=256, metavar="N", help="Processes that serve clients.")] = 1,
    demo: Annotated[bool, typer.Option("--demo", help="Serve the demo fleet.")] = False,
) -> None:
    """Run the door."""
    from importlib.resources import files

    from gateway.config.load import load

    if demo and config:
        raise typer.BadParameter("give a config or --demo, not both")
    read = partial(load, Path(str(files("subsystems") / "demo.toml")) if demo else config, listen)
    loaded = read()
    from gateway.cli import serving

    serving.serve(loaded, read, workers)


@commands.command()
def stdio(config: ConfigFile = None) -> None:
    """Run the door on stdin and stdout, for a desktop client."""
    from gateway.cli import serving
    from gateway.config.load import load

    serving.stdio(partial(load, config))


@commands.command()
def check(config: ConfigFile = None) -> None:
    """Validate a config without serving. Exit 0 or 2."""
    from gateway.config.documents import DEFAULT_PATH, naming
    from gateway.config.load import load
    from gateway.config.rules import check_files

    path = config or DEFAULT_PATH
    loaded = load(path)
    with naming(path):
        check_files(loaded.server)
    for problem in loaded.problems.values():
        complain(f"{path}: {problem}")
    if loaded.problems:
        raise typer.Exit(2)
    print(f"{path} is valid. Apps: {', '.join(loaded.apps) or 'none'}")

"""The subcommands' arguments. Each imports what it needs when it runs, so that all start quickly."""

from pathlib import Path
from typing import Annotated

import typer

ConfigFile = Annotated[Path | None, typer.Argument(help="Default: ./fleetdoor.toml", show_default=False)]
ConfigOption = Annotated[Path | None, typer.Option("--config", help="The config that names the state directory.")]
URL_HELP = "The endpoint, such as http://127.0.0.1:8200/v1/mcp. Default: the local door, as its admin."
Url = Annotated[str | None, typer.Argument(help=URL_HELP, show_default=False)]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]

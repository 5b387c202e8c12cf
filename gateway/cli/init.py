"""`init`: a first config, from the clients' files on this machine. It includes them, and so copies no secret."""

import re
import shlex
from pathlib import Path

from gateway import CommandError
from gateway.cli.terminal import complain, printable
from gateway.config import documents
from gateway.config.clients import known, source
from gateway.config.clients.merge import named
from gateway.config.documents import DEFAULT_PATH, toml_value
from gateway.config.load import load
from gateway.config.schema import ConfigError, Server

_EXAMPLES = """\
# An app of your own:
# [apps.time]
# command = "uvx"
# args = ["mcp-server-time"]

# A change to an included app:
# [apps.git]
# prefix = "repo_"
"""


def run(config: Path | None) -> None:
    path = config or DEFAULT_PATH
    door = documents.placed("", path.absolute())
    sources = _found(door)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(_text(sources, door.parent))
    except FileExistsError:
        raise CommandError(f"{path} exists, and is left as it is; name another file: fleetdoor init FILE") from None
    except OSError as error:
        raise CommandError(f"cannot write {path}: {error.strerror}") from None
    for each in sources:
        print(
            printable(f"{each.client.title}, {_short(each.path, door.parent)}: {', '.join(map(_state, each.offers))}")
        )
    if not sources:
        print("Found no MCP client's file that names a server.")
    loaded = load(path)
    for problem in loaded.problems.values():
        complain(problem)
    argument, option = (f" {shlex.quote(str(path))}", f" --config {shlex.quote(str(path))}") if config else ("", "")
    print(printable(f"Wrote {path}. Apps: {', '.join(loaded.apps) or 'none'}"))
    print(f"\nNext:\n  fleetdoor serve{argument}\n  fleetdoor connect CLIENT{option}")


def _found(door: Path) -> list[source.Source]:
    """The project's files come first, as they do in the clients."""
    clients = known.CLIENTS.values()
    files = [door.parent / file for client in clients for file in client.project_files]
    files += [file for client in clients for file in known.user_files(client)]
    sources = []
    for file in dict.fromkeys(files):
        try:
            if file.is_file():
                sources.append(source.include(file, door, Server()))
        except (ConfigError, OSError) as error:
            complain(f"left out: {error}")
    return [each for each in sources if not all(offer.is_this_door for offer in each.offers)]


def _state(offer: source.Offer) -> str:
    return offer.name + (" (this door)" if offer.is_this_door else " (disabled)" if offer.disabled else "")


def _text(sources: list[source.Source], directory: Path) -> str:
    lines = ["# The door reads these files as they are, and follows their changes.", "include = ["]
    for each in sources:
        lines.append(f"    {toml_value(_short(each.path, directory).replace('${', '$${'))},  # {each.client.title}")
    lines += ["]", ""]
    for name in named(sources)[1]:
        prefix = re.sub(r"\W", "_", name.rpartition("@")[2]) + "_"
        lines += ["# An earlier file has another server of this name. To leave this one out: disabled = true"]
        lines += [f"[apps.{toml_value(name)}]", f'prefix = "{prefix}"', ""]
    return "\n".join([*lines, _EXAMPLES])


def _short(file: Path, directory: Path) -> str:
    if file.is_relative_to(directory) and not Path.home().is_relative_to(directory):
        return str(file.relative_to(directory))
    return f"~/{file.relative_to(Path.home())}" if file.is_relative_to(Path.home()) else str(file)

"""One client's file, as the servers that it offers."""

from dataclasses import dataclass, field
from pathlib import Path

from gateway.config import documents
from gateway.config.clients import known
from gateway.config.clients.entries import Entry
from gateway.config.clients.itself import is_this_door
from gateway.config.clients.limits import Limits, claude_project
from gateway.config.clients.references import References
from gateway.config.documents import Table
from gateway.config.schema import ConfigError, Server
from gateway.config.typed import at


@dataclass
class Offer:
    name: str  # as its file spells it
    place: str  # for errors
    fields: object  # as its file has them
    table: Table = field(default_factory=dict)
    problem: str = ""
    asked: list[str] = field(default_factory=list)  # globs for the tools that its client asks a person about
    disabled: bool = False
    is_this_door: bool = False
    is_placed: bool = False  # it names its directory, or belongs to a project


@dataclass
class Source:
    path: Path
    client: known.Client
    offers: list[Offer]
    files: list[Path]
    secrets: set[str]


def read(file: Path, document: Table, door: Path, server: Server) -> Source:
    """`door` is the config being served. Raises `ConfigError` only for what spoils the whole file."""
    project = Path.cwd() if door == file else door.parent
    client, workspace = known.by_place(file, project) or (known.by_content(file, document), file.parent)
    if client is None:
        raise ConfigError("is not an MCP client's file: it has no mcpServers, servers, mcp_servers or context_servers")
    part = known.vscode_part(document) if client is known.VSCODE else document
    servers: dict[str, tuple[str, object]] = {}
    roots = dict.fromkeys((known.OTHER.root, known.VSCODE.root, client.root))  # people mix up the first two
    for root in roots if client in (known.VSCODE, known.CLAUDE_CODE, known.CURSOR, known.OTHER) else [client.root]:
        servers |= {name: (root, fields) for name, fields in at(part, [root], Table, {}).items()}
    local = at(claude_project(document, workspace), [client.root], Table, {})
    servers |= {name: (f"projects.{workspace}.{client.root}", fields) for name, fields in local.items()}
    references = References(client, workspace, at(part, ["inputs"], list[Table], []))
    limits = Limits(servers)
    limits.read(client, document, workspace)
    is_personal = client is not known.OTHER and file in known.user_files(client)
    offers = []
    for name, (root, fields) in servers.items():
        if name.startswith(("//", "_", "$", "#")) and isinstance(fields, str):
            continue  # a comment, as people write one in plain JSON
        place = f"{root}.{name}" if door == file else f"{file}: {root}.{name}"
        offer = Offer(name, place, fields, disabled=name in limits.off)
        try:
            entry = Entry(fields, references)
            offer.disabled |= entry.is_disabled
            target = entry.target()
            offer.is_this_door = is_this_door(target, [door, file], server)
            offer.asked = entry.asked_tools + limits.asked[name]
            offer.is_placed = entry.has_directory or not is_personal
            offer.table = _limited(_dialable(target) | entry.details(target), name, limits)
        except ConfigError as error:
            offer.problem = f"{offer.place}: {error}"
        offers.append(offer)
    return Source(file, client, offers, [file, *limits.files, *references.files], references.secrets)


def include(file: Path, door: Path, server: Server) -> Source:
    with documents.naming(file):
        return read(file, documents.read(file), door, server)


def _dialable(target: Table) -> Table:
    served = "/sse" if target.get("type") == "sse" else "/mcp"
    if target.pop("path", "") not in ("", served):
        raise ConfigError(f"url: on a Unix socket the door asks only at {served}")
    return target


def _limited(table: Table, name: str, limits: Limits) -> Table:
    table["exclude_tools"] = list(dict.fromkeys(table["exclude_tools"] + limits.excluded[name]))
    if (only := limits.only.get(name)) is not None:
        table["include_tools"] = [tool for tool in only if tool in table.get("include_tools", only)]
    return table

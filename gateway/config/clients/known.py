"""The clients, where they keep their files, and how each spells things."""

import os
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from gateway.config.documents import Table


@dataclass(frozen=True)
class Client:
    key: str
    title: str
    root: str = "mcpServers"
    project_files: tuple[str, ...] = ()
    opens_projects: bool = True  # it starts the user's servers in whichever project is open
    reference: str = "${%s}"  # how it names an environment variable; empty if it expands none
    url_key: str = "url"
    names_type: bool = False


CLAUDE_DESKTOP = Client("claude-desktop", "Claude Desktop", opens_projects=False, url_key="")
CLAUDE_CODE = Client("claude-code", "Claude Code", project_files=(".mcp.json",), names_type=True)
CURSOR = Client("cursor", "Cursor", project_files=(".cursor/mcp.json",), reference="${env:%s}")
VSCODE = Client("vscode", "VS Code", "servers", (".vscode/mcp.json",), reference="${env:%s}", names_type=True)
CODEX = Client("codex", "Codex", "mcp_servers", (".codex/config.toml",), reference="")
GEMINI = Client("gemini", "Gemini CLI", project_files=(".gemini/settings.json",), url_key="httpUrl")
WINDSURF = Client("windsurf", "Windsurf", opens_projects=False, reference="${env:%s}", url_key="serverUrl")
ZED = Client("zed", "Zed", "context_servers", (".zed/settings.json",), reference="")
OTHER = Client("other", "an MCP client", opens_projects=False)

CLIENTS = {c.key: c for c in (CLAUDE_DESKTOP, CLAUDE_CODE, CURSOR, VSCODE, CODEX, GEMINI, WINDSURF, ZED)}


def directory_from(variable: str, default: str = "") -> Path:
    return Path(os.environ.get(variable) or Path.home() / default)


def user_files(client: Client) -> list[Path]:
    home, native, xdg = Path.home(), platformdirs.user_config_path(), directory_from("XDG_CONFIG_HOME", ".config")
    return {
        CLAUDE_DESKTOP: [native / "Claude/claude_desktop_config.json"],
        CLAUDE_CODE: [directory_from("CLAUDE_CONFIG_DIR") / ".claude.json"],
        CURSOR: [home / ".cursor/mcp.json"],
        VSCODE: [native / "Code/User/mcp.json", native / "Code - Insiders/User/mcp.json"],
        CODEX: [directory_from("CODEX_HOME", ".codex") / "config.toml"],
        GEMINI: [directory_from("GEMINI_CLI_HOME") / ".gemini/settings.json"],
        WINDSURF: [home / ".codeium/windsurf/mcp_config.json", xdg / "devin/mcp_config.json"],
        ZED: [xdg / "zed/settings.json"],
    }[client]


def by_place(file: Path, project: Path) -> tuple[Client, Path] | None:
    """The client that keeps a file there, and the directory in which it starts that file's servers."""
    for client in CLIENTS.values():
        if file in user_files(client) or (client is CLAUDE_CODE and file.name == ".claude.json"):
            return client, project if client.opens_projects else file.parent
        for pattern in client.project_files:
            if file.match(pattern):
                return client, file.parents[pattern.count("/")]
    return (VSCODE, file.parents[1]) if file.parent.name == ".vscode" else None


def by_content(file: Path, document: Table) -> Client | None:
    servers = document.get(OTHER.root)
    if servers is None:
        return next((c for c in (VSCODE, CODEX, ZED) if c.root in document or c.root in vscode_part(document)), None)
    entries = servers.values() if isinstance(servers, dict) else ()
    keys = {key for entry in entries if isinstance(entry, dict) for key in entry}
    marked = "mcp" in document or keys & {"httpUrl", "includeTools", "excludeTools", "trust"}
    return GEMINI if marked or file.name == "settings.json" or "gemini" in file.name.lower() else OTHER


def vscode_part(document: Table) -> Table:
    """Before mcp.json, VS Code kept the same keys under "mcp" in settings.json, as a .code-workspace still does."""
    for key in ("settings", "mcp"):
        if VSCODE.root not in document and isinstance(document.get(key), dict):
            document = document[key]
    return document

"""What a client's other settings forbid (whole servers, and tools of theirs), and what they ask a person about."""

import glob
import re
from collections.abc import Iterable
from pathlib import Path

from gateway.config import documents
from gateway.config.clients import known
from gateway.config.documents import Table
from gateway.config.typed import at


def _names(table: Table, *keys: str) -> list[str]:
    return list(at(table, keys, list[str], []))


class Limits:
    def __init__(self, names: Iterable[str]) -> None:
        self.off: set[str] = set()
        self.excluded: dict[str, list[str]] = {name: [] for name in names}  # globs, for each server
        self.asked: dict[str, list[str]] = {name: [] for name in self.excluded}
        self.only: dict[str, list[str]] = {}
        self.files: list[Path] = []

    def read(self, client: known.Client, document: Table, workspace: Path) -> None:
        # These apply to any file that has the keys, since a copy of a file may not show whose it is.
        self._gemini(document)
        self._claude(document, workspace)
        if client is known.ZED:
            self._zed_profile(document)
            self._zed_permissions(document)
        if client is known.CLAUDE_CODE:
            settings = known.directory_from("CLAUDE_CONFIG_DIR", ".claude") / "settings.json"
            ours = [workspace / ".claude" / name for name in ("settings.json", "settings.local.json")]
            for file in (*known.user_files(client), settings, *ours):
                with documents.naming(file):
                    self._claude(self._beside(file), workspace)
        if client is known.GEMINI:
            (settings,) = known.user_files(client)
            for file in (settings, workspace / client.project_files[0]):
                with documents.naming(file):
                    self._gemini(self._beside(file))
            with documents.naming(file := settings.with_name("mcp-server-enablement.json")):
                states = self._beside(file)
                self.off |= self._among(name for name in states if not at(states, [name, "enabled"], bool, True))

    def _beside(self, file: Path) -> Table:
        if not file.is_file():
            return {}
        self.files.append(file)
        return documents.read(file)

    def _among(self, listed: Iterable[str]) -> set[str]:
        """Gemini ignores case in servers' names."""
        folded = {name.strip().lower() for name in listed}
        return {name for name in self.excluded if name.strip().lower() in folded}

    def _gemini(self, settings: Table) -> None:
        for allowed in (_names(settings, "mcp", "allowed"), _names(settings, "allowMCPServers")):
            if allowed:
                self.off |= self.excluded.keys() - self._among(allowed)
        self.off |= self._among(_names(settings, "mcp", "excluded") + _names(settings, "excludeMCPServers"))
        if not at(settings, ["admin", "mcp", "enabled"], bool, True):
            self.off |= self.excluded.keys()
        tools = _names(settings, "excludeTools")
        if isinstance(settings.get("tools"), dict):
            tools += _names(settings, "tools", "exclude")
        for name, excluded in self.excluded.items():
            own = (tool.removeprefix(f"{name}__").removeprefix(f"mcp_{name}_") for tool in tools)
            excluded += [_starred(tool) for tool in own if tool]

    def _claude(self, settings: Table, workspace: Path) -> None:
        for table in (settings, claude_project(settings, workspace)):
            self.off.update(_names(table, "disabledMcpServers"), _names(table, "disabledMcpjsonServers"))
        self.off.update(str(each.get("serverName")) for each in at(settings, ["deniedMcpServers"], list[Table], []))
        if (allowed := at(settings, ["allowedMcpServers"], list[Table], None)) is not None:
            self.off |= self.excluded.keys() - {str(each.get("serverName")) for each in allowed}
        if isinstance(settings.get("permissions"), dict):
            for name, excluded in self.excluded.items():
                whole, tools = _claude_rules(name, _names(settings, "permissions", "deny"))
                excluded += tools
                self.off.update([name] if whole else ())
                whole, tools = _claude_rules(name, _names(settings, "permissions", "ask"))
                self.asked[name] += ["*"] if whole else tools

    def _zed_permissions(self, settings: Table) -> None:
        place = ["agent", "tool_permissions", "tools"]
        for key in at(settings, place, Table, {}):
            for name in self.excluded:
                if key.startswith(stem := f"mcp:{name}:") and (tool := glob.escape(key.removeprefix(stem))):
                    verdict = at(settings, [*place, key, "default"], str, "")
                    if verdict in ("deny", "confirm"):
                        (self.excluded if verdict == "deny" else self.asked)[name].append(tool)

    def _zed_profile(self, settings: Table) -> None:
        profile = ["agent", "profiles", at(settings, ["agent", "default_profile"], str, "write")]
        if not at(settings, profile, Table, {}):
            return
        by_default = at(settings, [*profile, "enable_all_context_servers"], bool, profile[-1] == "write")
        for name, excluded in self.excluded.items():
            tools = at(settings, [*profile, "context_servers", name, "tools"], dict[str, bool], {})
            excluded += [glob.escape(tool) for tool, enabled in tools.items() if not enabled]
            if not by_default:
                self.only[name] = [glob.escape(tool) for tool, enabled in tools.items() if enabled]


def claude_project(settings: Table, workspace: Path) -> Table:
    """What ~/.claude.json keeps for one project."""
    projects = settings.get("projects")
    project = projects.get(str(workspace)) if isinstance(projects, dict) else None
    return project if isinstance(project, dict) else {}


def _claude_rules(server: str, rules: list[str]) -> tuple[bool, list[str]]:
    """Whether a rule names the whole server, and globs for the tools that the others name."""
    stem = "mcp__" + re.sub(r"[^A-Za-z0-9_-]", "_", server)
    whole = {stem, f"{stem}__*", "mcp__*"}
    tools = [rule.removeprefix(f"{stem}__") for rule in rules if rule.startswith(f"{stem}__") and rule not in whole]
    return not whole.isdisjoint(rules), [_starred(tool.partition("(")[0] or "*") for tool in tools]


def _starred(pattern: str) -> str:
    return "*".join(map(glob.escape, pattern.split("*")))

"""Variables as clients write them, and the files that they name."""

import os
import re
from pathlib import Path

from gateway.config import documents
from gateway.config.clients.known import GEMINI, Client
from gateway.config.documents import Table
from gateway.config.schema import ConfigError
from gateway.config.variables import not_set

_BRACED = re.compile(r"\$\{([^{}]+)\}")
_BRACED_OR_BARE = re.compile(rf"{_BRACED.pattern}|\$([A-Za-z_]\w*)")
_VARIABLE = re.compile(r"(?:env:)?([A-Za-z_]\w*)(?::-(.*))?", re.DOTALL)
_EDITOR_ONLY = ("command:", "config:", "workspaceFolder:")


class References:
    """Raises `ConfigError` for one that has no value."""

    def __init__(self, client: Client, workspace: Path, inputs: list[Table]) -> None:
        self.client = client
        self.workspace = workspace
        self.secrets: set[str] = set()
        self.files: list[Path] = []
        self._defaults = {str(each.get("id")): each.get("default") for each in inputs}
        self._predefined = {
            **dict.fromkeys(("workspaceFolder", "workspaceRoot", "cwd", "CLAUDE_PROJECT_DIR"), str(workspace)),
            **dict.fromkeys(("pathSeparator", "/"), os.sep),
            "workspaceFolderBasename": workspace.name,
            "userHome": str(Path.home()),
        }

    def expand(self, text: str) -> str:
        if not self.client.reference:
            return text
        return (_BRACED_OR_BARE if self.client is GEMINI else _BRACED).sub(self._value, text)

    def variable(self, name: str, default: str | None = None) -> str:
        value = os.environ.get(name)
        if default is not None and not value:
            return default
        if value is None:
            raise ConfigError(not_set(name))
        self.secrets.add(value)
        return value

    def path(self, text: str) -> Path:
        return documents.placed(text, self.workspace)

    def env_file(self, name: str) -> dict[str, str]:
        from io import StringIO

        from dotenv import dotenv_values

        parsed = dotenv_values(stream=StringIO(self._text_of(name)), interpolate=False)
        values = {key: value for key, value in parsed.items() if value is not None}
        self.secrets.update(values.values())
        return values

    def _text_of(self, name: str) -> str:
        file = self.path(name)
        self.files.append(file)
        with documents.naming(file):
            return documents.text_of(file)

    def _value(self, reference: re.Match[str]) -> str:
        inside = reference[1] or reference[2]
        kind, _, rest = inside.partition(":")
        if inside.partition(":-")[0] in self._predefined:
            return self._predefined[kind]
        if variable := _VARIABLE.fullmatch(inside):
            return self.variable(*variable.groups())
        if kind == "input":
            default = self._defaults.get(rest)
            name = "FLEETDOOR_INPUT_" + re.sub(r"[^A-Za-z0-9]", "_", rest).upper()
            with documents.naming(reference[0]):
                return self.variable(name, None if default is None else str(default))
        if kind == "file":
            self.secrets.add(value := self._text_of(rest).strip())
            return value
        if inside.startswith(_EDITOR_ONLY):
            raise ConfigError(f"only the editor knows {reference[0]}; write its value, or ${{env:NAME}}")
        return reference[0]  # a shell's own, such as ${1}

"""Every config key. docs/configuration.md describes each, and a test holds the two together."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from gateway import CommandError

Seconds = Annotated[float, Meta(gt=0, le=10**7)]
Count = Annotated[int, Meta(gt=0)]
Text = Annotated[str, Meta(min_length=1)]


class Section(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class Server(Section):
    listen: Text = "127.0.0.1:8200"
    base_path: Annotated[str, Meta(pattern=r"^(/[A-Za-z0-9._~-]+)+/?$")] = "/v1/mcp"
    state_dir: str = ""
    list_timeout: Seconds = 5
    start_wait: Seconds = 25
    start_timeout: Seconds = 120
    call_timeout: Seconds = 300
    drain_timeout: Seconds = 30
    max_starts: Count = 8
    max_body_size: Count = 10 << 20
    session_keep_alive_secs: Seconds = 1800
    max_sessions: Count = 10_000
    question_timeout: Seconds = 600
    allowed_origins: list[Text] = []
    allowed_hosts: list[Text] = []


class App(Section):
    run: list[str] = []
    socket: str = ""
    wire: Literal["http", "zap"] = "http"
    command: str = ""
    args: list[str] = []
    url: str = ""
    type: Literal["http", "sse"] = "http"
    env: dict[Text, str | int | float | bool] = {}
    cwd: str = ""
    headers: dict[Text, str] = {}
    forward_headers: list[Text] = []
    identity: bool | None = None
    prefix: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.-]{0,48}$")] = ""
    lazy: bool = False
    disabled: bool = False
    interactive: bool = False
    # Zero stands for the server's value until the file is loaded.
    list_timeout: Seconds = 0
    start_wait: Seconds = 0
    start_timeout: Seconds = 0
    call_timeout: Seconds = 0


class Auth(Section):
    mode: Literal["none"] = "none"


class Settings(Section):
    server: Server = field(default_factory=Server)
    apps: dict[str, App] = {}
    auth: Auth = field(default_factory=Auth)


class Config(Settings, kw_only=True):
    """The settings of a file, and what loading it found out."""

    path: Path
    problems: dict[str, str] = {}  # apps that cannot run as configured, and why
    secrets: frozenset[str] = frozenset()  # the values that came from the environment

    @property
    def state_dir(self) -> Path:
        return Path(self.server.state_dir)


class ConfigError(CommandError):
    pass

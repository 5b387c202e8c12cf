"""Every config key. docs/configuration.md describes each, and a test holds the two together."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from gateway import CommandError

Seconds = Annotated[float, Meta(gt=0, le=10**7)]
Count = Annotated[int, Meta(gt=0)]
Text = Annotated[str, Meta(min_length=1)]


KINDS = ("run", "socket", "command", "url", "openapi")  # the keys of `App` that say what it is
SCOPE = r"^[!#-\[\]-~]+\Z"  # an OAuth scope


class Section(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class Tls(Section):
    cert: Text
    key: Text


class Server(Section):
    listen: Text = "127.0.0.1:8200"
    base_path: Annotated[str, Meta(pattern=r"^(/[A-Za-z0-9._~-]+)+/?\Z")] = "/v1/mcp"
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
    allowed_ips: list[Text] = []
    trusted_proxies: list[Text] = []
    tls: Tls | None = None
    public_url: str = ""


class OAuth(Section):
    grant: Literal["client_credentials", "authorization_code", "token_exchange"]
    token_url: str = ""
    authorization_url: str = ""
    issuer: str = ""
    client_id: str = ""
    client_secret: str = ""
    scopes: list[Text] = []
    audience: str = ""


class App(Section):
    run: list[str] = []
    socket: str = ""
    wire: Literal["http", "zap"] = "http"
    command: str = ""
    args: list[str] = []
    url: str = ""
    type: Literal["http", "sse"] = "http"
    openapi: str = ""
    base_url: str = ""
    env: dict[Text, str | int | float | bool] = {}
    cwd: str = ""
    headers: dict[Text, str] = {}
    forward_headers: list[Text] = []
    identity: bool | None = None
    oauth: OAuth | None = None
    delegate: bool = False
    pii_scope: str = ""
    include_tools: list[Text] | None = None
    exclude_tools: list[Text] = []
    http_prefix: str = ""
    http_roles: list[Text] = []
    synopsis: str = ""
    prefix: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.-]{0,48}\Z")] = ""
    lazy: bool = False
    disabled: bool = False
    interactive: bool = False
    idle_timeout: Seconds | None = None
    # Zero stands for the server's value until the file is loaded.
    list_timeout: Seconds = 0
    start_wait: Seconds = 0
    start_timeout: Seconds = 0
    call_timeout: Seconds = 0


class Oidc(Section):
    issuer: Text
    audience: Text | list[Text]
    scopes: list[Annotated[str, Meta(pattern=SCOPE)]] = []
    role_claim: Text = "roles"
    org_claim: str = ""
    role_map: dict[Text, Text] | None = None
    algorithms: list[Text] = field(default_factory=lambda: ["RS256", "PS256", "ES256", "EdDSA"])
    jwks_url: str = ""


class Auth(Section):
    mode: Literal["keys", "oidc", "none"] = "keys"
    oidc: Oidc | None = None


class Role(Section):
    allow: list[Text] | None = None
    deny: list[Text] = []
    confirm: list[Text] = []
    trusted: bool | None = None


class Limits(Section):
    rate_limit_rpm: Count | None = None
    max_calls_per_caller: Count | None = None
    max_listeners_per_caller: Count | None = None
    max_calls_per_app: Count = 1024


class Pii(Section):
    tokenize_responses: bool = True
    patterns: dict[Text, Text] = {}
    fields: list[Text] = []


class Audit(Section):
    enabled: bool = True
    retention_days: Annotated[float, Meta(gt=0)] | None = None


class View(Section):
    apps: list[Text] | None = None
    tools: list[Text] | None = None
    mode: Literal["flat", "grouped", "search"] = "flat"
    embedding_model: str = ""


class Cluster(Section):
    redis: Annotated[str, Meta(pattern="^(rediss?|unix)://")]
    database: Annotated[str, Meta(pattern="^postgres(ql)?://")]
    secret: Annotated[str, Meta(min_length=32)]
    node: str = ""


class Telemetry(Section):
    metrics: bool = True


class Settings(Section):
    include: list[Text] = []
    server: Server = field(default_factory=Server)
    apps: dict[str, App] = {}
    auth: Auth = field(default_factory=Auth)
    roles: dict[str, Role] = {}
    limits: Limits = field(default_factory=Limits)
    pii: Pii = field(default_factory=Pii)
    audit: Audit = field(default_factory=Audit)
    views: dict[str, View] = {}
    telemetry: Telemetry = field(default_factory=Telemetry)
    cluster: Cluster | None = None


class Config(Settings, kw_only=True):
    """The settings of a file, and what loading it found out."""

    path: Path
    files: tuple[Path, ...] = ()  # every file that it was read from
    disabled: frozenset[str] = frozenset()  # apps that the files name and leave out
    problems: dict[str, str] = {}  # apps that cannot run as configured, and why
    secrets: frozenset[str] = frozenset()  # the values that came from the environment

    @property
    def state_dir(self) -> Path:
        return Path(self.server.state_dir)


class ConfigError(CommandError):
    pass

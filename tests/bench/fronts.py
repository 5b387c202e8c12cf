"""The three things that stand in front of the apps, each one process on the front's core."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.bench import BenchError, client, payloads
from tests.bench.rig import ROOT, Process, free_port, program
from tests.scale.services import nginx_command

FLEETDOOR = Path(sys.executable).with_name("fleetdoor")
FASTMCP_VERSION = "4.2.12"
FASTMCP_HOME = ROOT / ".tools" / f"fastmcp-{FASTMCP_VERSION}"

# What every door in the benchmark starts from. A group overrides keys with `door(rig, apps, auth={...})`.
BASE_CONFIG = {
    "auth": {"mode": "none"},
    "audit": {"enabled": False},
}

NGINX_PROXY = """
    access_log off;
    keepalive_requests 100000000;
    upstream app {{
        server unix:{socket};
        keepalive 64;
        keepalive_requests 100000000;
    }}
    server {{
        listen 127.0.0.1:{port};
        location / {{
            proxy_pass http://app;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
            proxy_max_temp_file_size 0;
        }}
    }}
"""


@dataclass
class Front:
    process: Process
    port: int
    apps: list
    config: Path | None = None
    connections: int = 32
    namespaced: bool = False

    def tool_names(self, app):
        """The app's tools, under the names that this front gives them."""
        return [f"{app.name}_{name}" if self.namespaced else name for name in payloads.tool_names(app.name)]


def _toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(key)} = {_toml(each)}" for key, each in value.items()) + " }"
    return json.dumps(value)


def write_config(rig, apps, **overrides):
    """A config with a fresh state directory."""
    sections = {"server": {"state_dir": str(rig.path("state"))}, "apps": {app.name: app.entry for app in apps}}
    for section, keys in [*BASE_CONFIG.items(), *overrides.items()]:
        sections[section] = sections.get(section, {}) | keys
    config = rig.path("fleetdoor.toml")
    config.write_text("".join(f"{section} = {_toml(keys)}\n" for section, keys in sections.items()))
    return config


def launch_door(rig, apps, *, env=(), **overrides):
    """Starts a door and does not wait for it. `env` holds `NAME=VALUE` words."""
    config, port = write_config(rig, apps, **overrides), free_port()
    process = rig.start(
        "door", ["env", *env, FLEETDOOR, "serve", config, "--listen", f"127.0.0.1:{port}"], rig.front_core
    )
    return Front(process, port, apps, config)


def door(rig, apps, **overrides):
    front = launch_door(rig, apps, **overrides)
    front.process.wait_until(lambda: client.is_ready(front.port))
    return front


def nginx(rig, app):
    prefix, port = rig.path("nginx"), free_port()
    prefix.mkdir()
    http = NGINX_PROXY.format(socket=app.entry["socket"], port=port)
    command = nginx_command(program("nginx"), prefix, http, events="worker_connections 4096;")
    process = rig.start("nginx", command, rig.front_core)
    process.wait_until(lambda: client.is_listening(port))
    return Front(process, port, [app])


def fastmcp(rig, apps):
    port, urls = free_port(), json.dumps({app.name: app.url for app in apps})
    process = rig.start("FastMCP", [_fastmcp_python(), "-m", "tests.bench.fastmcp_proxy", port, urls], rig.front_core)
    process.wait_until(lambda: client.is_listening(port))
    return Front(process, port, apps, connections=8, namespaced=True)


def _fastmcp_python():
    python, installed = FASTMCP_HOME / "bin" / "python", FASTMCP_HOME / "installed"
    if not installed.exists():
        print(f"Installing FastMCP {FASTMCP_VERSION} into {FASTMCP_HOME}", file=sys.stderr)
        for command in (
            [sys.executable, "-m", "venv", "--clear", FASTMCP_HOME],
            [python, "-m", "pip", "install", "--quiet", f"fastmcp=={FASTMCP_VERSION}", "uvloop", "httptools"],
        ):
            if subprocess.run(command, stdout=sys.stderr).returncode:
                raise BenchError("FastMCP could not be installed; --no-fastmcp runs without it")
        installed.touch()
    return python

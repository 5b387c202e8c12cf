"""A subsystem as a real process, and the official client on its socket."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

ROOT = Path(__file__).parents[2]
CLAIMS = ("-m", "subsystems.claims")
POLICIES = ("-m", "subsystems.policies")


@dataclass
class App:
    process: subprocess.Popen
    socket: Path

    @asynccontextmanager
    async def client(self, user=None, roles=None, org=None, mode="auto"):
        identity = {"X-User-Id": user, "X-User-Roles": roles, "X-Org-Id": org}
        headers = {"Host": "localhost:80"} | {name: value for name, value in identity.items() if value is not None}
        transport = httpx2.AsyncHTTPTransport(uds=str(self.socket))
        async with (
            httpx2.AsyncClient(transport=transport, headers=headers, timeout=30) as http,
            Client(streamable_http_client("http://localhost/mcp", http_client=http), mode=mode) as client,
        ):
            yield client

    def accepts_connections(self):
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.socket)) == 0


def _environment(**variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("FLEETDOOR_")}
    return inherited | {"PYTHONPATH": str(ROOT)} | {name: str(value) for name, value in variables.items()}


@contextmanager
def short_directory():
    """pytest's own directories can be too long for a socket's path."""
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        yield Path(directory)


@contextmanager
def running(arguments, directory):
    path = directory / "app.sock"
    environment = _environment(FLEETDOOR_SOCKET=path, FLEETDOOR_DATA=directory)
    with subprocess.Popen(
        [sys.executable, *arguments], env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            app = App(process, path)
            while not app.accepts_connections():
                assert process.poll() is None, process.stdout.read()
                time.sleep(0.02)
            yield app
        finally:
            process.kill()


def failed_start(arguments, **variables):
    """What an app says as it refuses to start."""
    ended = subprocess.run(
        [sys.executable, *arguments], env=_environment(**variables), capture_output=True, text=True, timeout=60
    )
    assert ended.returncode == 1
    assert "Traceback" not in ended.stderr
    return ended.stderr


async def answer(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.structured_content


async def refusal(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error, result.content
    return result.content[0].text

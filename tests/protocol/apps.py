"""The specimen, on each transport that the door speaks."""

import subprocess
import sys
from contextlib import contextmanager

from tests.door import MODERN, ROOT

TRANSPORTS = ("unix-json", "unix-sse", "zap", "stdio", "old-sse", "https")


def _command(revision, *arguments):
    era = ["--era", "modern"] if revision == MODERN else ["--era", "legacy", "--revision", revision]
    return [sys.executable, "-m", "tests.specimen", *era, *map(str, arguments)]


def specimen(revision=MODERN, transport="unix-json", **settings):
    """The table under `apps` of a specimen that the door starts."""
    settings["cwd"] = ROOT
    if transport == "stdio":
        command, *arguments = _command(revision, "--transport", "stdio")
        return {"command": command, "args": arguments} | settings
    if transport == "zap":
        return {"run": _command(revision, "--transport", "zap"), "wire": "zap"} | settings
    return {"run": _command(revision, "--transport", "http", "--replies", transport.removeprefix("unix-"))} | settings


@contextmanager
def _on_a_port(revision, *arguments):
    command = _command(revision, "--port", 0, *arguments)
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        try:
            yield int(process.stdout.readline())
        finally:
            process.kill()


@contextmanager
def running_specimen(directory, revision, transport, **settings):
    """Its table under `apps`, and the environment that the door needs to reach it."""
    if transport == "old-sse":
        with _on_a_port(revision, "--transport", "sse") as port:
            yield {"url": f"http://127.0.0.1:{port}/sse", "type": "sse"} | settings, {}
    elif transport == "https":
        import trustme

        authority, trusted, own = trustme.CA(), directory / "authority.pem", directory / "app.pem"
        authority.cert_pem.write_to_path(trusted)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(own)
        with _on_a_port(revision, "--transport", "http", "--tls", own, own) as port:
            yield {"url": f"https://127.0.0.1:{port}/mcp"} | settings, {"SSL_CERT_FILE": str(trusted)}
    else:
        yield specimen(revision, transport, **settings), {}

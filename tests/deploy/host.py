"""Running a deployment's own commands on this machine, with its absolute paths moved under a scratch root."""

import os
import re
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.door import ROOT, environment, eventually

DEPLOY = ROOT / "deploy"
_PATHS = re.compile(r"(?<![\w/.])/(?:opt/fleetdoor|etc/fleetdoor|var/lib/fleetdoor|run/apps|src)\b")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def attempt(*argv, **options):
    return subprocess.run([*map(str, argv)], capture_output=True, text=True, **options)


def run(*argv, **options):
    done = attempt(*argv, **options)
    assert done.returncode == 0, f"{argv}:\n{done.stdout}{done.stderr}"
    return done.stdout


def status_at(url, **options):
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False, **options).status_code


@contextmanager
def running(argv, log, ready, **options):
    with log.open("wb") as output:
        process = subprocess.Popen([*map(str, argv)], stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options)
    try:
        eventually(lambda: process.poll() is not None or ready(), timeout=90)
        assert process.poll() is None, log.read_text()[-5000:]
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(15)
        process.kill()
        process.wait()


class Host:
    """Its door listens on loopback, at a free port. Its commands are those of the environment that runs the tests."""

    def __init__(self, root):
        self.root, self.port = root, free_port()
        self.origin = f"http://127.0.0.1:{self.port}"
        self.env = environment(root, PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")

    def moved(self, text):
        text = re.sub(r"(0\.0\.0\.0|127\.0\.0\.1):8200", f"127.0.0.1:{self.port}", text)
        return _PATHS.sub(lambda path: f"{self.root}{path[0]}", text)

    def write(self, path, text):
        path = Path(self.moved(path))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.moved(text))
        return path

    def serving(self, argv, **options):
        def ready():
            return status_at(self.origin + "/readyz") == 200

        return running(map(self.moved, argv), self.root / "door.log", ready, **{"env": self.env} | options)

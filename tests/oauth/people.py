"""A person at a terminal and a browser."""

import subprocess
from typing import NamedTuple

import httpx

from tests.door import FLEETDOOR, environment


def browse(url):
    with httpx.Client(follow_redirects=True, trust_env=False, timeout=60) as browser:
        return browser.get(url)


class Ending(NamedTuple):
    status: int
    stdout: str
    stderr: str


def login(directory, *arguments, visit=browse):
    """Runs `fleetdoor login remote`, and opens the URL that it prints, if it gets that far."""
    argv = [*FLEETDOOR, "login", "remote", "--no-browser", *map(str, arguments)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(argv, cwd=directory, env=environment(directory), text=True, **pipes) as process:
        try:
            if url := next((line for line in process.stdout if line.startswith("http")), None):
                visit(url.strip())
            return Ending(process.wait(60), process.stdout.read(), process.stderr.read())
        finally:
            process.kill()

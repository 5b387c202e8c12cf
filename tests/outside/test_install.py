"""The wheel, installed far from the checkout with only the dependencies that it declares."""

import json
import os
import re
import subprocess
import sys

import pytest

from tests.door import ROOT, eventually

pytestmark = [pytest.mark.outside, pytest.mark.timeout(600)]


def test_an_installed_wheel_serves_the_demo(tmp_path):
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    places = {"cwd": tmp_path, "env": env | {"XDG_STATE_HOME": str(tmp_path / "state")}}

    def run(*argv):
        done = subprocess.run(argv, capture_output=True, text=True, **places)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    python, fleetdoor, log = tmp_path / "venv/bin/python", tmp_path / "venv/bin/fleetdoor", tmp_path / "door.log"
    run(sys.executable, "-m", "venv", "venv")
    run(python, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", ROOT)
    run(python, "-m", "pip", "install", "--no-compile", *tmp_path.glob("dist/fleetdoor-*.whl"))
    with log.open("wb") as output:
        argv = [fleetdoor, "serve", "--demo", "--listen", "127.0.0.1:0"]
        door = subprocess.Popen(argv, stdout=output, stderr=output, **places)
    try:
        eventually(lambda: "mcpServers" in log.read_text() or door.poll() is not None, timeout=120)
        assert door.poll() is None, log.read_text()
        report = json.loads(run(fleetdoor, "gate", "--expect", "policies,claims", "--wait", "60", "--json"))
        assert report["answered"] == {"policies": 2, "claims": 4, "hoziron": 5}
        policy = json.loads(run(fleetdoor, "call", "policies_get", '{"policy_number": "POL-1001"}', "--json"))
        assert policy["structuredContent"]["policy_number"] == "POL-1001"
        assert re.search(r"claims_list +claims ", run(fleetdoor, "tools"))
    finally:
        door.terminate()
        door.wait(60)
    assert (door.returncode, "Traceback" in log.read_text()) == (0, False), log.read_text()

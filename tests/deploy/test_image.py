"""The Dockerfile and the Compose file. No container runs: their commands do."""

import json
import os
import re
import shlex
import shutil
import sys
from fnmatch import fnmatch
from pathlib import Path

import pytest

from tests.deploy.host import DEPLOY, Host, attempt, run
from tests.door import ROOT
from tests.outside import tools

pytestmark = [pytest.mark.outside, pytest.mark.timeout(600)]

DOCKERFILE = DEPLOY / "Dockerfile"
INSTRUCTIONS = re.findall(r"^([A-Z]+) +(.*)", DOCKERFILE.read_text().replace("\\\n", ""), re.MULTILINE)
LAST = dict(INSTRUCTIONS)
LINTER = "dockerfile-utils@0.16.3"


def is_in_the_context(path):
    """By .dockerignore, in which the last rule that matches decides."""
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    return [rule for rule in rules if fnmatch(path, rule.lstrip("!"))][-1].startswith("!")


def build(host):
    """Follows the instructions, and returns the environment and directory in which the image's commands run."""
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    env |= {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}", "PIP_COMPILE": "no"}
    directory = host.root
    for instruction, text in INSTRUCTIONS:
        words = shlex.split(host.moved(text))
        if instruction == "FROM" and directory != host.root:
            shutil.rmtree(directory)  # the sources stay in the first stage
            directory = host.root
        elif instruction == "WORKDIR":
            directory = Path(words[0])
            directory.mkdir(parents=True, exist_ok=True)
        elif instruction == "COPY" and not words[0].startswith("--from"):
            *sources, target = text.split()
            for source in sources:
                assert is_in_the_context(source), source
                if (ROOT / source).is_dir():
                    shutil.copytree(ROOT / source, directory / target, ignore=shutil.ignore_patterns("__pycache__"))
                else:
                    place = str(directory / source) if target == "./" else target
                    host.write(place, (ROOT / source).read_text())
        elif instruction == "RUN":
            command = host.moved(text).replace("-o 10001 -g 10001", f"-o {os.getuid()} -g {os.getgid()}")
            run("sh", "-c", command, cwd=directory, env=env)
        elif instruction == "ENV":
            env |= dict(word.replace("$PATH", os.environ["PATH"]).split("=", 1) for word in words)
    return {"env": env, "cwd": directory}


def compose_service():
    compose = tools.program("docker-compose", "docker-compose")
    return json.loads(run(compose, "--file", DEPLOY / "compose.yaml", "config", "--format", "json"))["services"]["door"]


def test_the_dockerfile_passes_its_linter_and_is_not_root(tmp_path):
    env = os.environ | {"PATH": f"{tools.node().parent}{os.pathsep}{os.environ['PATH']}"}

    def install(folder):
        run("npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix", folder, LINTER, env=env)

    linter = tools._installed("dockerfile-utils", LINTER, install) / "node_modules/.bin/dockerfile-utils"
    assert run(linter, "lint", DOCKERFILE, env=env) == ""
    (tmp_path / "Dockerfile").write_text(DOCKERFILE.read_text().replace("EXPOSE 8200", "EXPOSE http"))
    assert attempt(linter, "lint", tmp_path / "Dockerfile", env=env).returncode == 1
    assert re.fullmatch(r"[1-9]\d*:[1-9]\d*", LAST["USER"])


def test_compose_builds_the_dockerfile_and_keeps_the_state():
    door = compose_service()
    assert Path(door["build"]["context"], door["build"]["dockerfile"]) == DOCKERFILE
    assert {each["target"]: each["source"] for each in door["volumes"]} == {
        LAST["WORKDIR"] + "/fleetdoor.toml": str(DEPLOY / "fleetdoor.toml"),
        LAST["VOLUME"]: "state",
    }
    assert [(each["host_ip"], each["target"]) for each in door["ports"]] == [("127.0.0.1", int(LAST["EXPOSE"]))]


def test_the_images_commands_install_start_check_and_stop_a_door(tmp_path):
    host = Host(tmp_path)
    inside = build(host)
    assert shutil.which("fleetdoor", path=inside["env"]["PATH"]) == host.moved("/opt/fleetdoor/bin/fleetdoor")
    run("python", "-c", "import gateway.cluster.redis, gateway.store.postgres", **inside)
    health_check = json.loads(host.moved(LAST["HEALTHCHECK"].partition("CMD")[2]))
    key = run("fleetdoor", "keys", "create", "ci", "--role", "gate", **inside).strip()
    inside["env"]["FLEETDOOR_KEY"] = key
    for command in (json.loads(LAST["CMD"]), compose_service()["command"]):
        assert attempt(*health_check, **inside).returncode == 1
        with host.serving([*json.loads(LAST["ENTRYPOINT"]), *command], **inside) as door:
            run(*health_check, **inside)
            run("fleetdoor", "gate", host.origin + "/v1/mcp", "--expect", "policies,claims", "--wait", "60", **inside)
        assert door.returncode == 0

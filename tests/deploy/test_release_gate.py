"""The example workflow."""

import re
from xml.etree import ElementTree

import pytest

from tests.deploy.host import DEPLOY, Host, attempt, run
from tests.outside.tools import program
from tests.scale.callers import KEYS, new_key

pytestmark = pytest.mark.outside

WORKFLOW = DEPLOY / "ci/release-gate.yml"


def test_actionlint_accepts_the_workflow():
    assert run(program("actionlint", "actionlint"), WORKFLOW) == ""


def test_the_workflows_command_passes_only_while_every_app_answers(puppet, door_for, tmp_path):
    apps = {"one": puppet("a"), "two": puppet("b")}
    door = door_for({name: app.config for name, app in apps.items()}, auth=KEYS)
    [command] = re.findall(r"run: (fleetdoor gate .*)", WORKFLOW.read_text())
    env = Host(tmp_path).env | {"URL": door.url, "APPS": "one,two", "FLEETDOOR_KEY": new_key(door, "gate")[1]}

    def verdict():
        done = attempt("sh", "-c", command.replace("--wait 120", "--wait 0"), cwd=tmp_path, env=env)
        return done.returncode, len(ElementTree.parse(tmp_path / "gate.xml").findall(".//failure"))

    assert verdict() == (0, 0)
    apps["two"].stop()
    assert verdict() == (1, 1)

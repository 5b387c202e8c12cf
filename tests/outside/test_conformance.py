"""The official conformance suite, against a door with the specimen behind it."""

import re

import pytest

from tests.door import MODERN, ROOT
from tests.outside import tools
from tests.protocol.agent import LEGACY
from tests.protocol.apps import specimen

pytestmark = [pytest.mark.outside, pytest.mark.timeout(600)]

SCORED = {MODERN: 37, LEGACY: 30}


def _failures(door_for, client, app):
    verdicts = tools.run_conformance(door_for({"specimen": specimen(app)}).wait_ready().url, client)
    assert len(verdicts) == SCORED[client]
    return {scenario: verdict.failures for scenario, verdict in verdicts.items() if not verdict}


@pytest.mark.parametrize("revision", SCORED)
def test_every_scenario_passes(door_for, revision):
    assert _failures(door_for, revision, revision) == {}


@pytest.mark.parametrize(("client", "app"), [(MODERN, LEGACY), (LEGACY, MODERN)])
def test_with_an_app_of_the_other_era_only_the_documented_scenarios_fail(door_for, client, app):
    manual = (ROOT / "docs" / "protocol.md").read_text()
    documented = set(re.findall(rf"^\| {client} \| `([a-z0-9-]+)` \| \S", manual, re.MULTILINE))
    failures = _failures(door_for, client, app)
    assert failures.keys() == documented, failures
    assert f"| {client} | {app} | {SCORED[client] - len(failures)} of {SCORED[client]} |" in manual

"""The scrape config and the alert rules, in a real Prometheus that watches a real door."""

import re

import httpx
import pytest

from tests.deploy.host import DEPLOY, free_port, running, status_at
from tests.door import eventually
from tests.outside.tools import program
from tests.puppet import moves
from tests.scale.callers import KEYS, new_key

pytestmark = [pytest.mark.outside, pytest.mark.timeout(600)]

RULES = (DEPLOY / "prometheus/alerts.yml").read_text()


def test_each_rule_reads_series_that_a_door_has_and_an_outage_raises_its_alerts(puppet, door_for, tmp_path):
    app = puppet("echo", transport="stdio")
    door = door_for({"app": app.config}, auth=KEYS)
    client = door.client(key=new_key(door)[1])
    config = (DEPLOY / "prometheus/prometheus.yml").read_text().replace("15s", "300ms")
    config = config.replace("global:", "global:\n  scrape_timeout: 300ms")
    (tmp_path / "prometheus.yml").write_text(config.replace("127.0.0.1:8200", door.origin.removeprefix("http://")))
    (tmp_path / "alerts.yml").write_text(RULES)
    (tmp_path / "fleetdoor.key").write_text(door.command("keys", "create", "prometheus", "--role", "gate").stdout)
    address = f"127.0.0.1:{free_port()}"
    command = [program("prometheus", "prometheus"), f"--web.listen-address={address}"]

    def api(path, **params):
        return httpx.get(f"http://{address}/api/v1/{path}", params=params, trust_env=False).json()["data"]

    def raised():
        return {(each["labels"]["alertname"], each["labels"].get("app")) for each in api("alerts")["alerts"]}

    with running(command, tmp_path / "log", lambda: status_at(f"http://{address}/-/ready") == 200, cwd=tmp_path):
        client.names()
        client.call("echo")
        for selector in set(re.findall(r"\b(?:fleetdoor_\w+|up(?={))(?:{[^}]*})?", RULES)):
            eventually(lambda selector=selector: api("query", query=selector)["result"], timeout=60)
        eventually(lambda: raised() == set())
        [group] = api("rules")["groups"]
        assert [rule["health"] for rule in group["rules"]] == ["ok"] * RULES.count("- alert:")

        app.on["tools/list"] = app.on["tools/call"] = moves.die
        client.call("echo")
        client.names()
        eventually(lambda: raised() == {("FleetdoorAppNotAnswering", "app"), ("FleetdoorCallsFailing", "app")})
        door.stop()
        eventually(lambda: ("FleetdoorUnreachable", None) in raised())

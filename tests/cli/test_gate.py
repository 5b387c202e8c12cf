import json
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest

from tests.door import eventually, fleetdoor
from tests.federation.reading import outages
from tests.puppet import moves


@pytest.fixture(scope="module")
def _fleet(module_puppet, module_door_for):
    apps = {"billing": module_puppet(), "claims": module_puppet()}
    return module_door_for({name: app.config for name, app in apps.items()}), apps["claims"], apps["billing"]


@pytest.fixture
def fleet(_fleet):
    door, claims, billing = _fleet
    billing.reset("pay", "refund")
    claims.reset()
    return door, claims


def cases(path):
    suite = ElementTree.parse(path).getroot()
    found = {case.get("name"): [(each.tag, each.get("message")) for each in case] for case in suite.iter("testcase")}
    return [int(suite.get(count)) for count in ("tests", "failures", "errors")], found


def test_the_gate_passes_when_every_app_answers(fleet, tmp_path):
    door, _ = fleet
    done = door.command("gate", "--expect", "claims, billing")
    assert (done.returncode, done.stderr) == (0, "")
    assert [line.split() for line in done.stdout.splitlines()[1:3]] == [["billing", "ok", "2"], ["claims", "ok", "0"]]
    done = fleetdoor(tmp_path, "gate", door.url, "--json", "--junit", "reports/gate.xml")
    report = json.loads(done.stdout)
    assert (done.returncode, report["ok"], report["answered"]) == (0, True, {"billing": 2, "claims": 0})
    assert cases(tmp_path / "reports/gate.xml") == ([2, 0, 0], {"billing": [], "claims": []})


def test_the_gate_fails_and_names_the_app_that_did_not_answer(fleet, tmp_path):
    door, claims = fleet
    claims.on["tools/list"] = moves.error(-32603, '<db> & "disk"\x1b[2J\x00 full')
    done = door.command("gate", "--junit", tmp_path / "gate.xml")
    assert (done.returncode, done.stdout.splitlines()[-1], "\x1b" in done.stdout) == (1, "FAIL: claims", False)
    counts, found = cases(tmp_path / "gate.xml")
    ((tag, message),) = found["claims"]
    assert (counts, found["billing"], tag, '<db> & "disk"' in message) == ([2, 1, 0], [], "failure", True)
    done = door.command("gate", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["ok"]) == (1, False)
    assert [(entry["app"], entry["reason"]) for entry in report["unavailable"]] == [("claims", "error")]


def test_expect_fails_for_an_app_that_is_not_composed(fleet):
    done = fleet[0].command("gate", "--expect", "billing,ledger")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "FAIL: ledger")


@pytest.mark.parametrize(("listed", "status"), [({"name": "no_schema"}, 1), ("pay", 0)], ids=["malformed", "namesake"])
def test_a_malformed_tool_fails_the_gate_and_a_namesake_does_not(fleet, listed, status):
    door, claims = fleet
    claims.reset(listed)
    done = door.command("gate")
    assert (done.returncode, claims.tools[0]["name"] in done.stdout) == (status, True)


def test_an_empty_fleet_fails_the_gate(door_for):
    done = door_for({}).command("gate")
    assert (done.returncode, "empty" in done.stdout) == (1, True)


def test_wait_keeps_trying_until_the_fleet_is_whole_or_the_time_is_up(fleet):
    door, claims = fleet
    claims.on["tools/list"] = moves.status(503)
    assert door.command("gate", "--wait", 0.3).returncode == 1
    claims.requests.clear()
    with ThreadPoolExecutor() as pool:
        gate = pool.submit(door.command, "gate", "--wait", 60)
        eventually(lambda: len(claims.requests) >= 2)
        claims.on.clear()
        assert gate.result().returncode == 0


def test_the_gate_really_asks_an_app_that_is_known_to_hang(puppet, door_for):
    app = puppet("t")
    app.on["tools/list"] = lambda r: app.behave(r) if "fleetdoor/gate" in r.meta else moves.hang(r)
    door = door_for({"app": app.config}, server={"list_timeout": 0.5})
    assert outages(door.list()) == {"app": "timeout"}
    assert door.command("gate").returncode == 0


def test_the_gate_exits_2_when_nothing_listens(puppet, tmp_path):
    url = puppet(transport="tcp", listening=False).config["url"]
    done = fleetdoor(tmp_path, "gate", url, "--json", "--junit", "gate.xml")
    assert (done.returncode, json.loads(done.stdout)["ok"], cases(tmp_path / "gate.xml")[0]) == (2, False, [1, 0, 1])
    done = fleetdoor(tmp_path, "gate")
    assert (done.returncode, "fleetdoor serve" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    "move", [moves.result({"tools": []}), moves.body(b"<html>"), moves.status(401)], ids=["an app", "a page", "401"]
)
def test_the_gate_exits_2_when_what_answers_is_no_door(puppet, tmp_path, move):
    app = puppet(transport="tcp")
    app.on["*"] = move
    done = fleetdoor(tmp_path, "gate", app.config["url"], env={"FLEETDOOR_KEY": "a-key"})
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert app.requests[0].headers["authorization"] == "Bearer a-key"


@pytest.mark.parametrize("url", ["ftp://127.0.0.1:0", "http://127.0.0.256", "http://[::1"])
def test_a_bad_url_exits_2_with_one_line(tmp_path, url):
    done = fleetdoor(tmp_path, "gate", url)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr

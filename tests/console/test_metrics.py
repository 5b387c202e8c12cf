"""`/metrics`, read with Prometheus's own parser."""

import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from tests.console.reading import metric, samples
from tests.door import Door, eventually, write_config
from tests.guards.people import KEYS, Person, playing
from tests.puppet import moves, text


@pytest.fixture(scope="module")
def shop(module_puppet):
    return module_puppet("buy", launched=True)


@pytest.fixture(scope="module")
def door(module_door_for, module_puppet, shop):
    fleet = {"shop": shop.config, "vault": module_puppet(listening=False).config}
    return module_door_for(fleet, auth=KEYS, roles={"developer": {"deny": ["vault/*"]}}).wait_ready()


@pytest.fixture(scope="module")
def scraper(door):
    return Person(door, "gate")


def test_calls_are_counted_and_timed_by_app_and_outcome(puppet, door_for):
    app = puppet("buy")
    door = door_for({"shop": app.config | {"call_timeout": 0.3}})
    for move in (app.behave, app.behave, moves.result(text("no", isError=True)), moves.error(7), moves.hang):
        with playing(app, {"tools/call": move}):
            door.post("tools/call", {"name": "buy"})
    expected = {("shop", "ok"): 2, ("shop", "tool_error"): 1, ("shop", "error"): 1, ("shop", "interrupted"): 1}
    assert metric(door, "calls_total") == metric(door, "call_duration_seconds_count") == expected
    buckets = metric(door, "call_duration_seconds_bucket")
    assert (buckets.get(("shop", "0.25", "interrupted")), buckets["shop", "+Inf", "interrupted"]) == (None, 1)
    assert metric(door, "call_duration_seconds_sum")["shop", "interrupted"] > 0.25


def test_it_says_which_apps_answered(door, scraper):
    Person(door, "admin").list()
    answered = {s.labels["app"]: s.value for s in samples(door, scraper) if s.name == "fleetdoor_app_answered"}
    assert answered == {"shop": 1, "vault": 0}


def test_a_crash_counts_as_a_restart(door, shop, scraper):
    assert metric(door, "app_restarts_total", scraper) == {}
    shop.processes[-1].exit()
    eventually(lambda: metric(door, "app_restarts_total", scraper) == {("shop",): 1})
    eventually(lambda: metric(door, "app_process", scraper) == {("shop", "up"): 1})


def test_a_scrape_needs_a_credential_and_refusals_are_counted(door, scraper):
    assert door.http.get(door.origin + "/metrics").status_code == 401
    assert Person(door).http.get(door.origin + "/v1/audit").status_code == 403
    assert metric(door, "refusals_total", scraper) == {("unauthenticated",): 1, ("denied",): 1}


def test_a_caller_scrapes_only_its_own_apps(door):
    seen = samples(door, Person(door))
    assert {sample.labels.get("app") for sample in seen if sample.name != "fleetdoor_build_info"} == {"shop"}


def test_names_that_callers_make_up_add_no_series(door, scraper):
    def series():
        return {(s.name, *s.labels.items()) for s in samples(door, scraper) if "refusals" not in s.name}

    admin = Person(door, "admin")
    admin.list()
    before = series()
    for number in range(20):
        admin.refusal(f"tool-{number}")
        admin.error(f"method/{number}")
    assert series() == before


def test_openmetrics_is_served_to_a_scraper_that_asks_for_it(door, scraper):
    Person(door, "admin").call("buy")
    accept = {"Accept": "application/openmetrics-text; version=1.0.0"}
    response = scraper.http.get(door.origin + "/metrics", headers=accept)
    assert response.headers["content-type"].startswith("application/openmetrics-text")
    assert "fleetdoor_call_duration_seconds" in {each.name for each in text_string_to_metric_families(response.text)}


def test_metrics_can_be_turned_off(door_for):
    door = door_for({}, telemetry={"metrics": False})
    assert door.http.get(door.origin + "/metrics").status_code == 404


def test_any_worker_gives_the_sum_and_can_restart_an_app(puppet, tmp_path, request):
    app = puppet("buy", transport="stdio")
    write_config(tmp_path, {"shop": app.config})
    door = Door(tmp_path, "--workers", 2)
    request.addfinalizer(door.stop)
    fresh = door.wait_ready().client(headers={"Connection": "close"})
    for _ in range(30):
        fresh.call("buy")
    assert [metric(door, "calls_total", fresh) for _ in range(6)] == [{("shop", "ok"): 30}] * 6
    assert fresh.http.post(door.origin + "/v1/status/apps/shop/restart").status_code == 204
    eventually(lambda: len(app.processes) == 2)

"""What survives `kill -9`, a clean stop and an upgrade."""

import json
import re
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from tests.door import ROOT, eventually
from tests.subsystems.hoziron.office import (
    HERE,
    answer,
    audited,
    command,
    ended,
    note,
    refusal,
    start,
    states,
    status,
    wait,
)

WAITER = {
    "agents": {"waiter": {"tool": "desk_wait", "arguments": {"tag": "{{ input.notice_text | message }}"}}},
    "mcp_server": {"tool_routes": {"hoziron_fnol": "waiter"}},
}
BEFORE = WAITER | {
    "skills": {"notes": {"tools": ["desk_note"]}},
    "workflows": {
        "safe": {
            "steps": [
                note("first"),
                {"name": "fork", "parallel": [note("quick"), wait("gate", idempotent=True)]},
                note("last"),
            ]
        },
        "unsafe": {"steps": [note("first"), wait("gate", on_error="retry"), note("last")]},
    },
}
UPGRADED = WAITER | {"competencies": {"new": {"prompt": "Hello."}}, "workflows": {"safe": {"steps": [note("other")]}}}


def survives_kill_and_upgrade(office, env=None, move=lambda: None):
    """`move` runs while all is down, and may return another environment."""
    office.start(BEFORE, env)
    admin = office.admin
    eventually(lambda: len(audited(admin, "package_lifecycle")) == 5)
    safe, unsafe = start(admin, "safe", tag="safe"), start(admin, "unsafe", tag="unsafe", odd="\0é")
    office.open_gate("kept")
    kept = answer(admin, "hoziron_agent", agent="waiter", message="kept", idempotency_key="kept")
    with ThreadPoolExecutor() as pool:
        pool.submit(admin.call, "hoziron_agent", {"agent": "waiter", "message": "cut", "idempotency_key": "cut"})
        pool.submit(admin.call, "hoziron_fnol", {"notice_text": "notice"})
        eventually(lambda: all(map(office.calls, ["safe-gate", "unsafe-gate", "cut", "notice"])))
        eventually(lambda: states(status(admin, safe))["quick"] == "completed")
        office.kill()

    env = move() or env
    office.open_gate("safe-gate")
    admin = office.start(UPGRADED, env).admin
    assert ended(admin, safe)["state"] == "completed"
    assert [office.calls(f"safe-{step}") for step in ("first", "quick", "gate", "last", "other")] == [1, 1, 2, 1, 0]
    failed = ended(admin, unsafe)
    assert failed["error"].startswith("step gate failed: it was cut off by a restart and may have run")
    assert [step["may_have_run"] for step in failed["steps"]] == [False, True, False]
    assert [office.calls(f"unsafe-{step}") for step in ("first", "gate", "last")] == [1, 1, 0]

    assert answer(admin, "hoziron_agent", agent="waiter", message="kept", idempotency_key="kept") == kept
    assert "may have run" in refusal(admin, "hoziron_agent", agent="waiter", message="cut", idempotency_key="cut")
    assert (office.calls("kept"), office.calls("cut")) == (1, 1)
    state = (env or {}).get("FLEETDOOR_DATABASE", office.data)
    assert json.loads(command("notices", state).stdout)["notice_text"] == "notice"
    eventually(lambda: len(audited(admin, "package_lifecycle")) == 9)
    assert {event[1:3] for event in audited(admin, "package_lifecycle")[5:]} == {
        ("package.remove", "skills/notes"),
        ("package.remove", "workflows/unsafe"),
        ("package.update", "workflows/safe"),
        ("package.install", "competencies/new"),
    }


def test_runs_keys_and_notices_survive_kill_and_upgrade(new_office):
    survives_kill_and_upgrade(new_office)


def test_a_run_waits_for_an_app_that_is_down_and_stores_no_credential(new_office):
    office = new_office
    late = {"run": ["sh", "-c", 'test -e desk.open && exec "$0" "$1"', sys.executable, HERE / "desk.py"]}
    admin = office.start({"workflows": {"one": {"steps": [note("only")]}}}, desk=late).admin
    entries = answer(admin, "hoziron_registry")["entries"]
    assert {entry["name"]: entry["status"] for entry in entries} == {
        "hoziron": "ready",
        "desk": "unavailable",
        "one": "unavailable",
    }
    run_id = start(admin, "one", tag="late")
    eventually(lambda: "These apps did not answer: desk" in (status(admin, run_id)["steps"][0]["error"] or ""))

    with closing(sqlite3.connect(office.data / "hoziron.db")) as database:
        stored = "\n".join(database.iterdump())
        (grant,) = database.execute("SELECT door_grant FROM hoziron_runs").fetchone()
    environment = office.process_of("subsystems.hoziron").environ()
    assert office.key("root", "admin") not in stored
    assert environment["FLEETDOOR_APP_KEY"] not in stored
    assert set(re.findall(r"[\w.=-]{80,}", stored)) == {grant}  # a token is as long as a grant

    office.open_gate("desk")
    (step,) = ended(admin, run_id)["steps"]
    assert (step["state"], step["attempts"]) == ("completed", 1)


def test_a_clean_stop_lets_the_step_in_flight_finish(new_office):
    office = new_office.start(BEFORE)
    admin = office.admin
    run_id = start(admin, "unsafe", tag="stop")
    eventually(lambda: office.calls("stop-gate"))
    hoziron = office.process_of("subsystems.hoziron")
    hoziron.terminate()
    eventually(lambda: admin.call("hoziron_registry").get("isError"))
    office.open_gate("stop-gate")
    eventually(lambda: not admin.call("hoziron_registry").get("isError"), timeout=60)
    assert ended(admin, run_id)["state"] == "completed"
    assert [office.calls(f"stop-{step}") for step in ("first", "gate", "last")] == [1, 1, 1]


def test_old_records_are_forgotten_but_not_a_notice_that_nobody_took(new_office):
    definitions = {"agents": WAITER["agents"], "workflows": UPGRADED["workflows"]}
    office = new_office.start(definitions)
    office.open_gate("old")
    ended(office.admin, start(office.admin, "safe", tag="old"))
    answer(office.admin, "hoziron_agent", agent="waiter", message="old", idempotency_key="old")
    refusal(office.admin, "hoziron_fnol", notice_text="Fire")
    office.door.stop()
    office.start(definitions | {"limits": {"retention_days": 1e-9}})

    def counts():
        with closing(sqlite3.connect(office.data / "hoziron.db")) as database:
            tables = ("hoziron_runs", "hoziron_steps", "workflow_status", "hoziron_answers", "hoziron_notices")
            return [database.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables]

    eventually(lambda: counts() == [0, 0, 0, 0, 1])


def test_without_the_extra_notices_work_and_the_rest_says_what_to_install(new_office, model):
    office = new_office
    absent = ["dbos", "pydantic_ai", "openai", "anthropic", "psycopg", "sqlalchemy"]
    (office.directory / "sitecustomize.py").write_text(f"import sys; sys.modules.update(dict.fromkeys({absent}))")
    agents = WAITER["agents"] | {"thinker": {"competencies": []}}
    models = {"default": {"name": "any", "base_url": model.url}}
    office.start(BEFORE | {"agents": agents, "models": models}, {"PYTHONPATH": f"{office.directory}:{ROOT}"})
    office.open_gate("Fire")
    assert answer(office.admin, "hoziron_fnol", notice_text="Fire")["answer"] == {"count": 1}
    advice = "this needs the hoziron extra: pip install 'fleetdoor[hoziron]'"
    assert refusal(office.admin, "hoziron_agent", agent="thinker", message="Hi").endswith(advice)
    assert refusal(office.admin, "hoziron_workflow", action="start", workflow="safe").endswith(advice)
    entries = answer(office.admin, "hoziron_registry")["entries"]
    assert {each["name"] for each in entries if each["detail"] == advice} == {"thinker", "safe", "unsafe"}


def test_a_second_process_leaves_the_work_of_a_living_one_alone(new_office):
    """After a reload the old process goes on, beside the new one, until its calls have ended."""
    office = new_office.start(
        BEFORE | {"workflows": BEFORE["workflows"] | {"brief": {"steps": [note("only")]}}}, {"EDITION": "first-one"}
    )
    admin, config, old = office.admin, office.directory / "fleetdoor.toml", office.process_of("subsystems.hoziron")
    run_ids = [start(admin, name, tag=name) for name in ("safe", "unsafe")]
    keyed = {"agent": "waiter", "message": "held", "idempotency_key": "held"}
    with ThreadPoolExecutor() as pool:
        try:
            first = pool.submit(answer, admin, "hoziron_agent", **keyed)
            eventually(lambda: all(map(office.calls, ["safe-gate", "unsafe-gate", "held"])))
            config.write_text(config.read_text().replace("first-one", "second"))
            eventually(lambda: office.door.logged("config reloaded"))
            repeat = pool.submit(answer, admin, "hoziron_agent", **keyed)
            assert ended(admin, start(admin, "brief", tag="brief"))["state"] == "completed"
            with closing(sqlite3.connect(office.data / "hoziron.db")) as database:  # DBOS queues what it recovers
                assert set(database.execute("SELECT queue_name FROM workflow_status")) == {(None,)}
            for name in ("safe", "unsafe"):
                office.open_gate(f"{name}-gate")
            assert [ended(admin, run_id)["state"] for run_id in run_ids] == ["completed"] * 2
        finally:
            office.open_gate("held")
        assert first.result() == repeat.result()
    assert [office.calls(tag) for tag in ("safe-gate", "safe-last", "unsafe-gate", "unsafe-last", "held")] == [1] * 5
    eventually(lambda: not old.is_running())
    assert ended(admin, start(admin, "brief", tag="later"))["state"] == "completed"

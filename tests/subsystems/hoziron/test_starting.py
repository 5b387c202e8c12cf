"""What stops hoziron from starting, and what it says then."""

import re
import sqlite3
from contextlib import closing

import pytest

from subsystems.hoziron.loading import load
from subsystems.hoziron.store import Store, StoreDown
from tests.door import ROOT
from tests.subsystems.hoziron.office import command, note, write_definitions
from tests.subsystems.running import failed_start

HOZIRON = ("-m", "subsystems.hoziron", ROOT / "subsystems/hoziron.toml")


def workflow(*steps, **keys):
    return {"workflows": {"w": {"steps": steps} | keys}}


def using(value, name="a"):
    return note(name, arguments={"value": value})


@pytest.mark.parametrize(
    ("definitions", "problem"),
    [
        ({"agent": {}}, "agent: unknown key"),
        ({"limits": {"max_depth": 4}}, "limits.max_depth: Input should be less than or equal to 3"),
        ({"mcp_server": {"tool_routes": {"other": "a"}}}, "mcp_server.tool_routes.other: unknown key"),
        (
            {"mcp_server": {"tool_routes": {"hoziron_fnol": "b"}}, "agents": {"a": {"tool": "t"}}},
            "mcp_server.tool_routes.hoziron_fnol: there is no agent 'b'; choose from: a",
        ),
        (
            {"competencies": {"c": {"prompt": "p", "skills": ["x"]}}, "skills": {"s": {"tools": ["t"]}}},
            "competencies.c.skills: there is no skill 'x'; choose from: s",
        ),
        ({"agents": {"a": {"competencies": ["x"]}}}, "agents.a.competencies: there is no competency 'x'"),
        ({"agents": {"a": {"competencies": [], "model": "x"}}}, "agents.a.model: there is no model 'x'"),
        ({"agents": {"a": {}}}, "agents.a: give exactly one of: tool, competencies"),
        ({"agents": {"a": {"tool": "t", "max_steps": 2}}}, "agents.a: max_steps has no meaning beside tool"),
        (
            {"agents": {"a": {"tool": "t", "arguments": {"x": "{{ item }}"}}}},
            "agents.a.arguments: there is no value 'item'",
        ),
        ({"models": {"m": {"base_url": "localhost"}}}, "models.m.base_url: String should match"),
        (workflow({"name": "a", "agent": "x", "message": "m"}), "workflows.w, step a: there is no agent 'x'"),
        (workflow(note("a"), note("a")), "workflows.w: the step name a is used 2 times"),
        (workflow(using("{{ steps.b }}"), note("b")), "workflows.w, step a: there is no earlier step 'b'"),
        (
            workflow({"name": "p", "parallel": [note("b"), using("{{ steps.b }}")]}),
            "workflows.w, step a: there is no earlier step 'b'",
        ),
        (
            workflow(note("a"), output="{{ steps.b }}"),
            "workflows.w.output: there is no earlier step 'b'; choose from: a",
        ),
        (workflow(using("{{ a b }}")), "workflows.w, step a: {{ a b }} is not a placeholder"),
        (workflow(using("{{ input")), "workflows.w, step a: '{{ input' opens a placeholder"),
        (workflow(note("a", retries=3)), 'workflows.w.steps.0: retries and retry_delay need on_error = "retry"'),
        (workflow({"name": "a", "for_each": []}), "workflows.w.steps.0: this step holds no steps"),
        (
            workflow({"name": "a", "for_each": [], "max_iterations": 10_001, "do": [note("b")]}),
            "workflows.w: it could take 10,001 steps",
        ),
    ],
)
def test_a_mistake_is_named_with_its_file_and_key(tmp_path, definitions, problem):
    path = write_definitions(tmp_path, definitions)
    with pytest.raises(SystemExit) as exited:
        load(path)
    (line,) = exited.value.code.splitlines()
    assert line.startswith(f"{path}: {problem}")


def test_the_manuals_examples_make_a_valid_file(tmp_path):
    _, *examples = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/hoziron.md").read_text(), re.DOTALL)
    path = tmp_path / "hoziron.toml"
    path.write_text("\n".join(examples))
    assert command("check", path).stdout == f"{path} is valid.\n"


def test_it_asks_for_delegation_when_the_door_gives_none(directory):
    told = failed_start(HOZIRON, FLEETDOOR_SOCKET=directory / "app.sock", FLEETDOOR_DATA=directory)
    assert told == "FLEETDOOR_DOOR is not set. Give this app `delegate = true` in fleetdoor.toml.\n"


def test_a_database_from_a_later_release_is_refused_and_left_alone(tmp_path):
    path = tmp_path / "hoziron.db"
    Store(path).rows("INSERT INTO hoziron_schema VALUES (99)")
    with pytest.raises(StoreDown) as refused:
        Store(path)
    assert refused.value.cause.startswith("it has schema version 99")
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("SELECT max(version) FROM hoziron_schema").fetchone() == (99,)


def test_migrate_refuses_a_directory_without_state_and_a_url_that_is_not_postgresql(tmp_path):
    assert command("migrate", tmp_path, "other://").stderr.startswith(f"There is no {tmp_path}/hoziron.db.")
    Store(tmp_path / "hoziron.db")
    told = command("migrate", tmp_path, "other://").stderr
    assert told == "Cannot use hoziron's database: its URL must start with postgresql://\n"

import pytest

from tests.door import eventually
from tests.subsystems.hoziron.office import Office, answer, audited, ended, note, refusal, start, states, status, wait

RETRY = {"on_error": "retry", "retries": 2, "retry_delay": 0}
FAILING = {"failures": "{{ input.failures }}"}
TAKEN = note("taken", arguments={"value": "{{ item }}"})
SOMETIMES = {  # blocks in which `taken` runs only for an item that is a list with something in it
    "if": {"if": {"value": "{{ item }}"}, "then": [TAKEN]},
    "loop": {"for_each": "{{ item }}", "max_iterations": 1, "do": [TAKEN | {"arguments": {"tag": "t", "value": [1]}}]},
    "skip": {"steps": [note("test", arguments={"value": "{{ item.0 }}"}), TAKEN], "on_error": "skip"},
    "fork": {
        "parallel": [{"name": "side", "steps": [note("test", arguments={"value": "{{ item.0 }}"}), TAKEN]}],
        "on_error": "skip",
    },
}
WORKFLOWS = {
    f"sometimes-{kind}": [
        {
            "name": "all",
            "for_each": "{{ input.items }}",
            "do": [{"name": "block"} | block, note("after", arguments={"value": "{{ steps.taken.value? }}"})],
        }
    ]
    for kind, block in SOMETIMES.items()
} | {
    "pages": [
        {
            "name": "all",
            "for_each": [1, 2],
            "do": [{"name": "block", "steps": [note("page", arguments={"value": "{{ steps.page.count? }}"})]}],
        }
    ],
    "slow-agent": [
        {"name": "slow", "tool": "hoziron_agent", "arguments": {"agent": "hasty", "message": "{{ input.tag }}-slow"}}
        | RETRY
    ],
    "slow-notice": [
        {"name": "slow", "tool": "hoziron_fnol", "arguments": {"notice_text": "{{ input.tag }}-slow"}} | RETRY
    ],
    "chain": [
        note("first", arguments={"value": "{{ input.value }}"}),
        {"name": "second", "agent": "noter", "message": "got {{ steps.first.value }}"},
    ],
    "fork": [
        {
            "name": "both",
            "parallel": [wait("left"), {"name": "side", "steps": [wait("right"), note("after", arguments=FAILING)]}],
        },
        note("join", arguments={"value": ["{{ steps.both }}", "{{ steps.right.count }}"]}),
    ],
    "choice": [
        {
            "name": "large",
            "if": {"value": "{{ input.amount }}", "above": 1000},
            "then": [note("yes")],
            "else": [note("no")],
        }
    ],
    "each": [
        {
            "name": "all",
            "for_each": "{{ input.items }}",
            "max_iterations": 2,
            "do": [note("one", arguments={"value": "{{ index }}:{{ item }}"})],
        }
    ],
    "poll": [
        {
            "name": "again",
            "until": {"value": "{{ steps.look.count }}", "equals": "{{ input.times }}"},
            "max_iterations": 3,
            "do": [note("look")],
        }
    ],
    "fail": [note("bad", arguments=FAILING), note("next")],
    "skip": [note("bad", arguments=FAILING, on_error="skip"), note("next")],
    "skip-block": [
        {"name": "block", "steps": [note("bad", arguments=FAILING), note("rest")], "on_error": "skip"},
        note("next"),
    ],
    "retry": [note("bad", arguments=FAILING, **RETRY)],
    "slow": [wait("slow", timeout=0.5, **RETRY)],
    "slow-idempotent": [wait("slow", timeout=0.1, idempotent=True, **RETRY)],
    "gated": [wait("gate"), note("next")],
}


@pytest.fixture(scope="module")
def office(module_door_for, tmp_path_factory):
    definitions = {
        "limits": {"max_runs_per_caller": 2},
        "agents": {
            "noter": {"tool": "desk_note", "arguments": {"tag": "noter", "value": "{{ message }}"}},
            "hasty": {"tool": "desk_wait", "arguments": {"tag": "{{ input.notice_text | message }}"}, "timeout": 0.2},
        },
        "mcp_server": {"tool_routes": {"hoziron_fnol": "hasty"}},
        "workflows": {name: {"steps": steps} for name, steps in WORKFLOWS.items()},
    }
    return Office(module_door_for, tmp_path_factory.mktemp("office")).start(definitions)


@pytest.fixture
def run(office, name):
    admin = office.admin
    return lambda workflow, **given: ended(admin, start(admin, workflow, tag=name, **given))


def test_steps_pass_values_on_and_the_run_is_audited(office, run):
    done = run("chain", value={"big": 2**70})
    assert (done["state"], done["error"]) == ("completed", None)
    assert done["output"]["value"] == f'got {{"big": {2**70}}}'
    assert [(step["name"], step["state"], step["attempts"]) for step in done["steps"]] == [
        ("first", "completed", 1),
        ("second", "completed", 1),
    ]
    target, actor = f"chain/{done['run_id']}", done["caller"]
    assert {
        (actor, "workflow.start", target, "ok"),
        (actor, "agent.start", "noter", "ok"),
        (actor, "agent.finish", "noter", "ok"),
        (actor, "workflow.finish", target, "ok"),
    } == set(audited(office.admin, "agent_lifecycle", since=done["started_at"]))


def test_parallel_branches_run_at_once_and_join(office, name):
    admin = office.admin
    run_id = start(admin, "fork", tag=name, failures=0)
    eventually(lambda: office.calls(f"{name}-left") and office.calls(f"{name}-right"))
    assert states(status(admin, run_id)) == {
        "left": "running",
        "right": "running",
        "after": "pending",
        "join": "pending",
    }
    office.open_gate(f"{name}-left")
    office.open_gate(f"{name}-right")
    done = ended(admin, run_id)
    after = {"value": None, "count": 1, "user": done["caller"]}
    assert done["output"]["value"] == [{"left": {"count": 1}, "side": after}, 1]


def test_a_failed_branch_lets_the_others_finish(office, name):
    admin = office.admin
    office.open_gate(f"{name}-right")
    run_id = start(admin, "fork", tag=name, failures=1)
    eventually(lambda: states(status(admin, run_id))["after"] == "failed")
    assert status(admin, run_id)["state"] == "running"
    office.open_gate(f"{name}-left")
    done = ended(admin, run_id)
    assert done["error"].startswith("step after failed: desk_note failed:")
    assert states(done) == {"left": "completed", "right": "completed", "after": "failed", "join": "not_run"}


def test_a_condition_chooses_a_branch(run):
    assert states(run("choice", amount="1000.01")) == {"yes": "completed", "no": "not_run"}
    assert states(run("choice", amount=1000)) == {"yes": "not_run", "no": "completed"}
    assert (
        run("choice", amount="lots")["error"]
        == "step large failed: above and below compare numbers, and lots is not one"
    )


def test_a_loop_goes_over_a_bounded_list(run):
    done = run("each", items=["a", "b"])
    assert [each["value"] for each in done["output"]] == ["0:a", "1:b"]
    assert list(states(done)) == ["one[0]", "one[1]"]
    assert run("each", items=[])["output"] == []
    assert run("each", items=[1, 2, 3])["error"] == "step all failed: for_each got 3 items, and max_iterations is 2"
    assert run("each", items="ab")["error"] == "step all failed: for_each needs a list, and got ab"


@pytest.mark.parametrize("kind", SOMETIMES)
def test_a_step_that_a_round_passed_over_has_no_output_from_an_earlier_round(run, kind):
    assert [each["value"] for each in run(f"sometimes-{kind}", items=[[1], []])["output"]] == [[1], None]


def test_a_step_in_a_loop_reads_its_own_output_of_the_round_before(run):
    assert [each["value"] for each in run("pages")["output"]] == [None, 1]


def test_a_loop_repeats_until_its_condition_holds_or_its_bound(run):
    assert [each["count"] for each in run("poll", times=2)["output"]] == [1, 2]
    assert run("poll", times=0)["error"] == "step again failed: until did not hold within max_iterations = 3"


@pytest.mark.parametrize(
    ("workflow", "state", "steps"),
    [
        ("fail", "failed", {"bad": "failed", "next": "not_run"}),
        ("skip", "completed", {"bad": "skipped", "next": "completed"}),
        ("skip-block", "completed", {"bad": "failed", "block": "skipped", "rest": "not_run", "next": "completed"}),
    ],
)
def test_an_error_fails_the_run_or_is_skipped(run, workflow, state, steps):
    done = run(workflow, failures=1)
    assert (done["state"], states(done)) == (state, steps)


@pytest.mark.parametrize(("failures", "state"), [(2, "completed"), (3, "failed")])
def test_retries_are_bounded(office, run, name, failures, state):
    done = run("retry", failures=failures)
    assert (done["state"], done["steps"][0]["attempts"], office.calls(f"{name}-bad")) == (state, 3, 3)


@pytest.mark.parametrize(
    ("workflow", "attempts"), [("slow", 1), ("slow-agent", 1), ("slow-notice", 1), ("slow-idempotent", 3)]
)
def test_a_step_that_may_have_run_is_retried_only_if_idempotent(office, run, name, workflow, attempts):
    (step,) = run(workflow)["steps"]
    office.open_gate(f"{name}-slow")
    assert (step["state"], step["attempts"], step["may_have_run"]) == ("failed", attempts, True)


def test_a_caller_sees_only_their_own_runs_unless_trusted(office, name):
    ann, bob = office.caller("ann"), office.caller("bob")
    run_id = start(ann, "fail", tag=name, failures=0)
    assert ended(office.admin, run_id) == status(ann, run_id)
    assert refusal(bob, "hoziron_workflow", action="status", run_id=run_id).startswith(f"there is no run '{run_id}'")

    def listed(client, **filters):
        return [each["run_id"] for each in answer(client, "hoziron_workflow", action="list", **filters)["runs"]]

    assert (listed(ann), listed(bob), listed(office.admin)[0]) == ([run_id], [], run_id)
    assert listed(ann, workflow="skip") == []


def test_runs_are_bounded_and_stop_once_their_caller_is_revoked(office, name):
    leaver = office.caller("leaver")
    run_ids = [start(leaver, "gated", tag=name) for _ in range(2)]
    told = refusal(leaver, "hoziron_workflow", action="start", workflow="gated")
    assert told.startswith("too many runs are unfinished (limits.max_runs_per_caller is 2")
    eventually(lambda: office.calls(f"{name}-gate") == 2)
    assert office.door.command("keys", "revoke", "leaver").returncode == 0
    eventually(lambda: leaver.post("server/discover").status_code == 401)
    office.open_gate(f"{name}-gate")
    for run_id in run_ids:
        assert "revoked" in ended(office.admin, run_id)["error"]
    assert office.calls(f"{name}-next") == 0

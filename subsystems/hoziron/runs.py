"""The journal of workflow runs: what `status` shows, and what tells a cut-off step from one that never began."""

import json
import time
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from subsystems.hoziron.definitions import Limits, Workflow, walk
from subsystems.hoziron.door import Delegate
from subsystems.hoziron.failure import Failure
from subsystems.hoziron.store import Store

_LISTED_RUNS = 50


class StepRecord(BaseModel):
    name: str = Field(description="In a loop, the round follows the name, as in `fetch[0]`.")
    state: Literal["pending", "running", "waiting", "completed", "failed", "skipped", "not_run"]
    attempts: int = 0
    output: Any = None
    error: str | None = None
    may_have_run: bool = False


class RunSummary(BaseModel):
    run_id: str
    workflow: str
    state: Literal["running", "completed", "failed"]
    caller: str
    started_at: datetime
    finished_at: datetime | None


class RunStatus(RunSummary):
    output: Any
    error: str | None
    steps: list[StepRecord]


@dataclass(frozen=True)
class Run:
    """All that is needed to go on with a run. It holds no credential."""

    id: str
    name: str
    workflow: Workflow
    input: Any
    grant: str
    depth: int
    started: float


class Runs:
    """Where an `owner` is asked for, None stands for every caller."""

    def __init__(self, store: Store, limits: Limits):
        self._store, self._limits = store, limits

    def add(self, owner: str, name: str, workflow: Workflow, given: Any, delegate: Delegate) -> str:
        run_id, limits = str(uuid.uuid4()), self._limits
        if not self._store.rows(
            """INSERT INTO hoziron_runs (id, owner, workflow, definition, input, door_grant, depth, state, started)
            SELECT :id, :owner, :name, :definition, :input, :grant, :depth, 'running', :now
            WHERE (SELECT count(*) FROM hoziron_runs WHERE state = 'running') < :most
              AND (SELECT count(*) FROM hoziron_runs WHERE state = 'running' AND owner = :owner) < :most_owned
            RETURNING id""",
            id=run_id,
            owner=owner,
            name=name,
            definition=json.dumps(workflow.model_dump(exclude_unset=True)),
            input=json.dumps(given),
            grant=delegate.grant,
            depth=delegate.depth,
            now=time.time(),
            most=limits.max_runs,
            most_owned=limits.max_runs_per_caller,
        ):
            raise Failure(
                f"too many runs are unfinished (limits.max_runs_per_caller is {limits.max_runs_per_caller}, "
                f"and limits.max_runs is {limits.max_runs}); try again when one ends"
            )
        return run_id

    def get(self, run_id: str) -> Run:
        (row,) = self._store.rows("SELECT * FROM hoziron_runs WHERE id = :id", id=run_id)
        return Run(row.id, row.workflow, _workflow(row), json.loads(row.input), row.door_grant, row.depth, row.started)

    def finish(self, run_id: str, output: Any, error: str | None) -> None:
        self._store.rows(
            """UPDATE hoziron_runs SET state = :state, output = :output, error = :error, finished = :now,
            door_grant = '' WHERE id = :id AND state = 'running'""",
            id=run_id,
            state="failed" if error else "completed",
            output=json.dumps(output),
            error=json.dumps(error),
            now=time.time(),
        )

    def step(self, run_id: str, name: str) -> StepRecord | None:
        rows = self._store.rows(
            "SELECT record FROM hoziron_steps WHERE run_id = :id AND name = :name", id=run_id, name=name
        )
        return _record(rows[0]) if rows else None

    def note(self, run_id: str, record: StepRecord) -> None:
        self._store.rows(
            """INSERT INTO hoziron_steps (run_id, name, started, record) VALUES (:id, :name, :now, :record)
            ON CONFLICT (run_id, name) DO UPDATE SET record = excluded.record""",
            id=run_id,
            name=record.name,
            now=time.time(),
            record=json.dumps(record.model_dump()),
        )

    def status(self, run_id: str, owner: str | None) -> RunStatus | None:
        rows = self._store.rows(
            "SELECT * FROM hoziron_runs WHERE id = :id AND owner = coalesce(:owner, owner)", id=run_id, owner=owner
        )
        if not rows:
            return None
        (row,) = rows
        noted = self._store.rows("SELECT record FROM hoziron_steps WHERE run_id = :id ORDER BY started", id=run_id)
        steps = [_record(each) for each in noted]
        begun = {step.name.partition("[")[0] for step in steps}
        steps += [
            StepRecord(name=step.name, state="pending" if row.state == "running" else "not_run")
            for step in walk(_workflow(row).steps)
            if step.is_action and step.name not in begun
        ]
        output, error = json.loads(row.output or "null"), json.loads(row.error or "null")
        return RunStatus(**dict(_summary(row)), output=output, error=error, steps=steps)

    def newest(self, owner: str | None, workflow: str | None) -> list[RunSummary]:
        rows = self._store.rows(
            f"""SELECT id, owner, workflow, state, started, finished FROM hoziron_runs
            WHERE workflow = coalesce(:workflow, workflow) {"AND owner = :owner" if owner else ""}
            ORDER BY started DESC LIMIT {_LISTED_RUNS}""",
            owner=owner,
            workflow=workflow,
        )
        return [_summary(row) for row in rows]

    def unfinished(self) -> list[str]:
        return [row.id for row in self._store.rows("SELECT id FROM hoziron_runs WHERE state = 'running'")]

    def finished_before(self, moment: float) -> list[str]:
        statement = "SELECT id FROM hoziron_runs WHERE finished < :moment LIMIT 500"
        return [row.id for row in self._store.rows(statement, moment=moment)]

    def forget(self, run_id: str) -> None:
        self._store.rows("DELETE FROM hoziron_steps WHERE run_id = :id", id=run_id)
        self._store.rows("DELETE FROM hoziron_runs WHERE id = :id", id=run_id)


def _workflow(row: Any) -> Workflow:
    return Workflow.model_validate(json.loads(row.definition))


def _record(row: Any) -> StepRecord:
    return StepRecord(**json.loads(row.record))


def _summary(row: Any) -> RunSummary:
    return RunSummary(
        run_id=row.id,
        workflow=row.workflow,
        state=row.state,
        caller=json.loads(row.owner)[0],
        started_at=datetime.fromtimestamp(row.started, UTC),
        finished_at=row.finished and datetime.fromtimestamp(row.finished, UTC),
    )

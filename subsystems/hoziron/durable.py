"""Workflows on DBOS. A run is a DBOS workflow, an action is a DBOS step, and a parallel branch is a child workflow.

After a restart DBOS replays a run against its checkpoints. So the order of DBOS calls below is part of the stored
format: it may depend only on the run's own definition and results, and must stay the same from release to release.
"""

import itertools
import json
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dbos import DBOS, DBOSPortableJSONSerializer, SetWorkflowID
from dbos import error as dbos_error
from sqlalchemy import URL

from subsystems.hoziron import conditions, templates
from subsystems.hoziron.actions import Actions, persistently
from subsystems.hoziron.definitions import Step, walk
from subsystems.hoziron.door import Delegate, Door
from subsystems.hoziron.failure import Failure
from subsystems.hoziron.runs import Runs, StepRecord

# DBOS recovers only the runs of its own version, which by default is a hash of the code.
_APPLICATION_VERSION = "hoziron-1"

Scope = dict[str, Any]
log = logging.getLogger(__name__)


class Engine:
    """There is one in a process. Making it launches DBOS, which resumes this node's runs. Every method blocks."""

    def __init__(self, location: Path | str, node: str, door: Door, runs: Runs, actions: Actions):
        self.door, self.runs, self.actions = door, runs, actions

        @DBOS.workflow(name="hoziron.run", max_recovery_attempts=None)
        def whole(run_id: str) -> None:
            _Execution(self, run_id).to_the_end()

        @DBOS.workflow(name="hoziron.branch", max_recovery_attempts=None)
        def branch(run_id: str, name: str, rounds: str, scope: str) -> str:
            return _Execution(self, run_id).branch(name, rounds, json.loads(scope))

        self._whole, self.branch = whole, branch
        try:
            DBOS(
                config={
                    "name": "hoziron",
                    "system_database_url": _url_of(location),
                    "application_version": _APPLICATION_VERSION,
                    "executor_id": node,
                    "serializer": DBOSPortableJSONSerializer(),
                    "log_level": "WARNING",
                }
            )
            DBOS.launch()
        except Exception:
            DBOS.destroy(destroy_registry=True)  # so that a later try starts afresh
            raise

    def adopt(self, run_ids: list[str]) -> None:
        """Starts the runs that DBOS does not know: new ones, and those that were copied from another database."""
        for run_id in run_ids:
            if DBOS.get_workflow_status(run_id) is None:
                with SetWorkflowID(run_id):
                    DBOS.start_workflow(self._whole, run_id)

    def forget(self, run_ids: list[str]) -> None:
        DBOS.delete_workflows(run_ids, delete_children=True)


def _url_of(location: Path | str) -> str:
    if isinstance(location, Path):
        return URL.create("sqlite", database=str(location)).render_as_string()
    return "postgresql://" + location.partition("://")[2]


class _Execution:
    """Walks one run's steps. `rounds` is the place within loops, such as `[2][0]`."""

    def __init__(self, engine: Engine, run_id: str):
        self._engine = engine
        self._run = persistently(engine.runs.get, run_id)
        self._delegate = Delegate(engine.door, self._run.grant, self._run.depth)
        self._finished: set[str] = set()  # the steps that have an output from this pass through the current block

    def to_the_end(self) -> None:
        run, output, error = self._run, None, None
        scope = {"input": run.input, "steps": {}}
        try:
            output = self._sequence(run.workflow.steps, "", scope)
            if run.workflow.output is not None:
                output = templates.render(run.workflow.output, scope)
        except Failure as failure:
            output, error = None, str(failure)
        except dbos_error.DBOSException:
            raise
        except Exception:
            log.exception("Run %s broke", run.id)
            output, error = None, "hoziron broke while running this; the door's log says why"
        DBOS.run_step({"name": "finish"}, self._finish, output, error)

    def branch(self, name: str, rounds: str, scope: Scope) -> str:
        step = next(step for step in walk(self._run.workflow.steps) if step.name == name)
        error = None
        try:
            self._sequence([step], rounds, scope)
        except Failure as failure:
            error = str(failure)
        return json.dumps({"error": error, "steps": {name: scope["steps"].get(name) for name in self._finished}})

    def _finish(self, output: Any, error: str | None) -> None:
        run, outcome = self._run, "error" if error else "ok"
        seconds = max(time.time() - run.started, 0)
        self._engine.actions.wait_for(
            self._delegate.record_end("agent_lifecycle", "workflow.finish", f"{run.name}/{run.id}", outcome, seconds)
        )
        persistently(self._engine.runs.finish, run.id, output, error)

    def _sequence(self, steps: list[Step], rounds: str, scope: Scope) -> Any:
        output = None
        for step in steps:
            output = self._action(step, rounds, scope) if step.is_action else self._guarded_block(step, rounds, scope)
            scope["steps"][step.name] = output
            self._finished.add(step.name)
        return output

    def _action(self, step: Step, rounds: str, scope: Scope) -> Any:
        name = step.name + rounds

        def perform() -> str:
            return json.dumps(
                self._engine.actions.perform(self._run.id, self._delegate, step, name, scope).model_dump()
            )

        record = StepRecord(**json.loads(DBOS.run_step({"name": name}, perform)))
        if record.state == "failed":
            raise _StepFailed(f"step {name} failed: {record.error}")
        return record.output

    def _guarded_block(self, step: Step, rounds: str, scope: Scope) -> Any:
        name = step.name + rounds
        try:
            with self._dropping_stale_outputs(step, scope):
                return self._block(step, rounds, scope)
        except Failure as failure:
            skipped = step.on_error == "skip"
            if isinstance(failure, _StepFailed) and not skipped:
                raise
            record = StepRecord(name=name, state="skipped" if skipped else "failed", error=str(failure))
            persistently(self._engine.runs.note, self._run.id, record)
            if skipped:
                return None
            raise _StepFailed(f"step {name} failed: {failure}") from None

    @contextmanager
    def _dropping_stale_outputs(self, block: Step, scope: Scope) -> Iterator[None]:
        """In a loop, a step that this round passes over would otherwise keep its output for another item."""
        outside, self._finished = self._finished, set()
        try:
            yield
        finally:
            for step in walk(block.children):
                if step.name not in self._finished:
                    scope["steps"].pop(step.name, None)
            self._finished |= outside

    def _block(self, step: Step, rounds: str, scope: Scope) -> Any:
        if step.parallel:
            return self._parallel(step.parallel, rounds, scope)
        if step.condition:
            return self._sequence(
                step.then if conditions.holds(step.condition, scope) else step.otherwise, rounds, scope
            )
        if step.do:
            return self._loop(step, rounds, scope)
        return self._sequence(step.steps, rounds, scope)

    def _parallel(self, branches: list[Step], rounds: str, scope: Scope) -> Any:
        """Every branch runs to its end, so that a failure cuts off no other."""
        shared = json.dumps(scope)
        handles = [
            DBOS.start_workflow(self._engine.branch, self._run.id, each.name, rounds, shared) for each in branches
        ]
        endings = [json.loads(handle.get_result()) for handle in handles]
        for ending in endings:
            scope["steps"].update(ending["steps"])
            self._finished.update(ending["steps"])
        if errors := [ending["error"] for ending in endings if ending["error"]]:
            raise _StepFailed("; ".join(errors))
        return {each.name: scope["steps"][each.name] for each in branches}

    def _loop(self, step: Step, rounds: str, scope: Scope) -> list[Any]:
        items = [] if step.until else templates.render(step.for_each, scope)
        if not isinstance(items, list):
            raise Failure(f"for_each needs a list, and got {templates.as_text(items)[:100]}")
        if len(items) > step.max_iterations:
            raise Failure(f"for_each got {len(items)} items, and max_iterations is {step.max_iterations}")
        outputs = []
        for index in itertools.count() if step.until else range(len(items)):
            if index == step.max_iterations:
                raise Failure(f"until did not hold within max_iterations = {step.max_iterations}")
            inner = scope | {"index": index} | ({} if step.until else {"item": items[index]})
            outputs.append(self._sequence(step.do, f"{rounds}[{index}]", inner))
            if step.until and conditions.holds(step.until, inner):
                break
        return outputs


class _StepFailed(Failure):
    """Its message already names the step."""

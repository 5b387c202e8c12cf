"""One tool or agent step of a run, from its first attempt to its last. Everything here blocks a run's own thread.

DBOS runs a step again if it was cut off. So `running` is written to the journal before each attempt, and a step that
finds it there knows that it may have run.
"""

import asyncio
import contextvars
import json
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import anyio

from subsystems.hoziron import templates
from subsystems.hoziron.agents import Agents
from subsystems.hoziron.definitions import Definitions, Step
from subsystems.hoziron.door import Delegate
from subsystems.hoziron.errands import Errand
from subsystems.hoziron.failure import CallerGone, Failure, NotYet
from subsystems.hoziron.runs import Runs, StepRecord
from subsystems.hoziron.store import StoreDown

T = TypeVar("T")

_LARGEST_OUTPUT = 1 << 20
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5
_CUT_OFF = "it was cut off by a restart and may have run; mark it idempotent if it is safe to repeat"


def persistently(operation: Callable[..., T], *arguments: Any) -> T:
    """A run waits for its database, however long that is away."""
    while True:
        try:
            return operation(*arguments)
        except StoreDown:
            time.sleep(_LONGEST_PAUSE)


class Actions:
    def __init__(self, definitions: Definitions, agents: Agents, runs: Runs, stopping: threading.Event):
        self._definitions, self._agents, self._runs = definitions, agents, runs
        self._loop = asyncio.get_running_loop()
        self._changed = threading.Condition()
        self._in_flight, self._stopping = 0, stopping

    def wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        """Runs it on the server's event loop, outside DBOS's context."""
        return contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, self._loop).result()

    def drain(self, seconds: float) -> None:
        """Waits for the attempts in flight, so that a clean stop cuts none off."""
        with self._changed:
            self._changed.wait_for(lambda: not self._in_flight, seconds)

    def perform(self, run_id: str, delegate: Delegate, step: Step, name: str, scope: dict[str, Any]) -> StepRecord:
        record = persistently(self._runs.step, run_id, name) or StepRecord(name=name, state="waiting")
        if record.state == "running" and not step.idempotent:
            self._give_up(record, step, Failure(_CUT_OFF, may_have_run=True))
            persistently(self._runs.note, run_id, record)
        waited = 0.0
        while record.state in ("running", "waiting"):
            with self._attempt(run_id, record):
                try:
                    record.output = self.wait_for(self._act(delegate, step, scope))
                    record.state, record.error, record.may_have_run = "completed", None, False
                    break
                except Failure as failure:
                    record.state, record.error = "waiting", str(failure)
                    record.may_have_run |= failure.may_have_run
                    if isinstance(failure, NotYet) and waited < self._definitions.limits.outage_wait:
                        record.attempts -= 1
                        pause = min(max(waited, _FIRST_PAUSE), _LONGEST_PAUSE)
                        waited += pause
                    elif _may_retry(step, failure) and record.attempts <= step.retries:
                        pause = step.retry_delay
                    else:
                        self._give_up(record, step, failure)
                        break
            time.sleep(pause)
        return record

    @contextmanager
    def _attempt(self, run_id: str, record: StepRecord) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._stopping.is_set())  # the next process goes on from here
            self._in_flight += 1
        try:
            record.state, record.attempts = "running", record.attempts + 1
            persistently(self._runs.note, run_id, record)
            yield
            persistently(self._runs.note, run_id, record)
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify_all()

    @staticmethod
    def _give_up(record: StepRecord, step: Step, failure: Failure) -> None:
        record.state = "skipped" if step.on_error == "skip" else "failed"
        record.error = str(failure)
        record.may_have_run |= failure.may_have_run

    async def _act(self, delegate: Delegate, step: Step, scope: dict[str, Any]) -> Any:
        if step.agent:
            message = templates.as_text(templates.render(step.message, scope))
            output = (
                await self._agents.run(Errand(self._definitions.agent_named(step.agent), message, delegate))
            ).answer
        else:
            try:
                with anyio.fail_after(step.timeout):
                    output = await delegate.call(str(step.tool), templates.render(step.arguments, scope))
            except TimeoutError:
                raise Failure(f"{step.tool} took over {step.timeout:g} s and may have run", may_have_run=True) from None
        if len(json.dumps(output)) > _LARGEST_OUTPUT:
            raise Failure("it ran, but its result is over 1 MiB, which a run does not keep", may_have_run=True)
        return output


def _may_retry(step: Step, failure: Failure) -> bool:
    return (
        step.on_error == "retry"
        and not isinstance(failure, CallerGone)
        and (step.idempotent or not failure.may_have_run)
    )

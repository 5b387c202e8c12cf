"""Starting and resuming runs. DBOS is loaded only once there is a run for it."""

import logging
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio
from anyio.to_thread import run_sync

from subsystems.hoziron.actions import Actions
from subsystems.hoziron.agents import Agents
from subsystems.hoziron.definitions import Definitions, Workflow, walk
from subsystems.hoziron.door import Delegate, Door
from subsystems.hoziron.failure import Failure, choices, missing_extra
from subsystems.hoziron.node import Node
from subsystems.hoziron.runs import Runs
from subsystems.hoziron.store import Store

if TYPE_CHECKING:
    from subsystems.hoziron.durable import Engine

_DRAIN_SECONDS = 2.5  # the door kills an app 3 seconds after it asks it to stop
_RETRY_SECONDS = 5
_LOOK_SECONDS = 1  # for runs that another process added, and for the end of the one in charge

log = logging.getLogger(__name__)


class Workflows:
    def __init__(
        self, definitions: Definitions, store: Store, node: Node, door: Door, agents: Agents, stopping: threading.Event
    ):
        self.runs = Runs(store, definitions.limits)
        self._definitions, self._agents = definitions, agents
        self._location, self._node, self._door = store.location, node, door
        self._actions = Actions(definitions, agents, self.runs, stopping)
        self._engine: Engine | None = None
        self._launching = threading.Lock()
        self._adopted: set[str] = set()
        self._added = anyio.Event()

    def named(self, name: str | None) -> Workflow:
        if workflow := self._definitions.workflows.get(name or ""):
            return workflow
        problem = f"there is no workflow {name!r}" if name else "name a workflow"
        raise Failure(f"{problem}; choose from: {choices(self._definitions.workflows)}")

    def agents_of(self, name: str) -> list[str]:
        return [self._definitions.agent_named(step.agent) for step in walk(self.named(name).steps) if step.agent]

    def obstacle(self, name: str) -> str | None:
        """Why this workflow cannot run for anyone."""
        blocked = ((agent, self._agents.obstacle(agent)) for agent in self.agents_of(name))
        return missing_extra("dbos") or next(
            (f"its agent {agent} cannot run: {why}" for agent, why in blocked if why), None
        )

    async def start(self, owner: str, name: str, given: Any, delegate: Delegate) -> str:
        workflow = self.named(name)
        if advice := missing_extra("dbos"):
            raise Failure(f"the workflow {name} cannot run: {advice}")
        self._agents.check_depth(delegate)
        if absent := [key for key in workflow.requires if not isinstance(given, dict) or given.get(key) is None]:
            raise Failure(
                f"input lacks {', '.join(absent)}; {name} needs an object with: {', '.join(workflow.requires)}"
            )
        run_id = await run_sync(self.runs.add, owner, name, workflow, given, delegate)
        try:
            await delegate.record_end("agent_lifecycle", "workflow.start", f"{name}/{run_id}", "ok", 0)
        finally:
            self._added.set()
        return run_id

    async def keep_running(self) -> None:
        """Hands each unfinished run in the journal to DBOS: at start-up, and whenever one is added."""
        while not missing_extra("dbos"):
            self._added = anyio.Event()
            try:
                if in_charge := self._node.take_charge():
                    await run_sync(self._adopt_unfinished)
            except Exception as error:
                log.warning("Workflows cannot be started yet: %s", error)
                await anyio.sleep(_RETRY_SECONDS)
            else:
                # In a database that machines share, looking would take the runs that others are about to start.
                looks = isinstance(self._location, Path) or not in_charge
                with anyio.move_on_after(_LOOK_SECONDS if looks else None):
                    await self._added.wait()

    async def drain(self) -> None:
        await run_sync(self._actions.drain, _DRAIN_SECONDS)

    def forget_before(self, moment: float) -> None:
        while not missing_extra("dbos") and self._node.take_charge() and (run_ids := self.runs.finished_before(moment)):
            self._launched().forget(run_ids)
            for run_id in run_ids:
                self.runs.forget(run_id)

    def _adopt_unfinished(self) -> None:
        unfinished = self.runs.unfinished()
        if new := [run_id for run_id in unfinished if run_id not in self._adopted]:
            self._launched().adopt(new)
        self._adopted = set(unfinished)

    def _launched(self) -> "Engine":
        with self._launching:
            if self._engine is None:
                from subsystems.hoziron.durable import Engine

                self._engine = Engine(self._location, self._node.name, self._door, self.runs, self._actions)
            return self._engine

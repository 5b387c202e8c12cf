"""Running an agent of either kind, within its bounds and on the audit log."""

import importlib
import json
from typing import TYPE_CHECKING, Any

import anyio

from subsystems.hoziron import templates
from subsystems.hoziron.definitions import Definitions, Model
from subsystems.hoziron.door import Delegate
from subsystems.hoziron.errands import Answer, Errand
from subsystems.hoziron.failure import Failure, missing_extra

if TYPE_CHECKING:
    from subsystems.hoziron.model_loop import Loop


class Agents:
    def __init__(self, definitions: Definitions):
        self._definitions = definitions
        self._loops: dict[str, Loop] = {}

    def obstacle(self, name: str) -> str | None:
        """Why this agent cannot run for anyone."""
        agent = self._definitions.agents[name]
        if agent.tool:
            return None
        model, key = self._definitions.models.get(agent.model, Model()), f"models.{agent.model}"
        if not model.name:
            return f"no model is configured: set {key}.name in hoziron.toml, with {key}.api_key or {key}.base_url"
        if not model.api_key and not model.base_url:
            return f"the model has no key: set {key}.api_key in hoziron.toml, or {key}.base_url for a local server"
        return missing_extra("pydantic_ai", model.api)

    def check_depth(self, delegate: Delegate) -> None:
        if delegate.depth > (most := self._definitions.limits.max_depth):
            raise Failure(f"agents and workflows are nested too deeply: limits.max_depth is {most}")

    async def run(self, errand: Errand) -> Answer:
        name, agent = errand.agent, self._definitions.agents[errand.agent]
        self.check_depth(errand.delegate)
        if obstacle := self.obstacle(name):
            raise Failure(f"the agent {name} cannot run: {obstacle}")
        await errand.delegate.record("agent_lifecycle", "agent.start", name)
        async with errand.delegate.audited("agent_lifecycle", "agent.finish", name):
            try:
                if agent.tool:
                    with anyio.fail_after(agent.timeout):
                        result = await errand.call(
                            agent.tool, templates.render(agent.arguments, _scope(errand.message))
                        )
                    return Answer(agent=name, answer=result, tools_called=errand.tools_called)
                loop = await self._loop(agent.model)
                with anyio.fail_after(agent.timeout):
                    return await loop.run(errand, self._definitions)
            except TimeoutError:
                raise _stopped(
                    errand, f"the agent {name} did not finish within its timeout of {agent.timeout:g} s"
                ) from None
            except Failure as failure:
                if errand.acted and not agent.tool:
                    raise _stopped(errand, str(failure)) from failure
                raise

    async def _loop(self, model: str) -> "Loop":
        if model not in self._loops:
            # In a thread, since the imports take a second or two.
            loop = await anyio.to_thread.run_sync(
                lambda: importlib.import_module("subsystems.hoziron.model_loop").Loop(self._definitions.models[model])
            )
            self._loops.setdefault(model, loop)
        return self._loops[model]


def _stopped(errand: Errand, reason: str) -> Failure:
    if errand.acted:
        reason += f"; these tools may have run: {', '.join(dict.fromkeys(errand.tools_called))}"
    return Failure(reason, may_have_run=errand.acted)


def _scope(message: str) -> dict[str, Any]:
    try:
        return {"message": message, "input": json.loads(message)}
    except (ValueError, RecursionError):
        return {"message": message}

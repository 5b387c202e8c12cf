"""From hoziron.toml to `Definitions` in which every reference holds."""

import os
import re
import tomllib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from subsystems.hoziron import templates
from subsystems.hoziron.definitions import Condition, Definitions, Step, Workflow, walk
from subsystems.hoziron.failure import Failure, choices

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_MOST_ACTIONS = 10_000

Problems = Iterator[str]


def load(path: Path) -> Definitions:
    """Exits with every problem that the file has, one a line."""
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if "models" in document:
            document["models"] = _expanded(document["models"])
        definitions = Definitions.model_validate(document)
        problems = list(_problems(definitions))
    except ValidationError as error:
        problems = [
            f"{'.'.join(map(str, each['loc']))}: {_worded(each['type'], each['msg'])}" for each in error.errors()
        ]
    except OSError as error:
        problems = [f"cannot be read: {error.strerror}"]
    except ValueError as error:
        problems = [f"is not valid TOML: {error}"]
    if problems:
        raise SystemExit("\n".join(f"{path}: {problem}" for problem in problems))
    return definitions


def _worded(kind: str, message: str) -> str:
    return "unknown key" if kind == "extra_forbidden" else message.removeprefix("Value error, ")


def _expanded(value: Any) -> Any:
    """An unset variable is empty, so that its model is reported as unconfigured and the rest still serves."""
    if isinstance(value, dict):
        return {key: _expanded(part) for key, part in value.items()}
    if isinstance(value, str):
        return _VARIABLE.sub(lambda found: os.environ.get(found[1]) or found[2] or "", value)
    return value


def _problems(found: Definitions) -> Problems:
    for name, competency in found.competencies.items():
        yield from _unknown(f"competencies.{name}.skills", "skill", competency.skills, found.skills)
    for name, agent in found.agents.items():
        yield from _unknown(f"agents.{name}.competencies", "competency", agent.competencies, found.competencies)
        if agent.model != "default":
            yield from _unknown(f"agents.{name}.model", "model", [agent.model], found.models)
        yield from _bad_placeholders(f"agents.{name}.arguments", agent.arguments, ["message", "input"])
    yield from _repeated("agents", "id", map(found.agent_id, found.agents))
    for name, workflow in found.workflows.items():
        yield from _workflow_problems(found, f"workflows.{name}", workflow)
    if route := found.mcp_server.tool_routes.hoziron_fnol:
        yield from _unknown_agent(found, "mcp_server.tool_routes.hoziron_fnol", route)


def _unknown(key: str, noun: str, names: Iterable[str], known: Collection[str]) -> Problems:
    return (f"{key}: there is no {noun} {name!r}; choose from: {choices(known)}" for name in names if name not in known)


def _unknown_agent(found: Definitions, key: str, agent: str) -> Problems:
    try:
        found.agent_named(agent)
    except Failure as failure:
        yield f"{key}: {failure}"


def _repeated(key: str, noun: str, values: Iterable[str]) -> Problems:
    return (f"{key}: the {noun} {value} is used {count} times" for value, count in Counter(values).items() if count > 1)


def _bad_placeholders(key: str, template: Any, roots: list[str], earlier: Collection[str] = ()) -> Problems:
    try:
        for root, *rest in templates.references(template):
            yield from _unknown(key, "value", [root], roots)
            if root == "steps":
                yield from _unknown(key, "earlier step", rest[:1], earlier)
    except ValueError as error:
        yield f"{key}: {error}"


def _workflow_problems(found: Definitions, key: str, workflow: Workflow) -> Problems:
    def in_sequence(steps: list[Step], roots: list[str], earlier: list[str]) -> Problems:
        for position, step in enumerate(steps):
            yield from in_step(step, roots, earlier + _names(steps[:position]))

    def in_step(step: Step, roots: list[str], earlier: list[str]) -> Problems:
        where = f"{key}, step {step.name}"
        if step.agent:
            yield from _unknown_agent(found, where, step.agent)
        own = [step.arguments, step.message, step.for_each, _template_of(step.condition)]
        yield from _bad_placeholders(where, own, roots, earlier)
        for sequence in (step.steps, step.then, step.otherwise, *([branch] for branch in step.parallel)):
            yield from in_sequence(sequence, roots, earlier)
        # A loop's steps also see what its last round left.
        roots, earlier = [*roots, "index"] if step.until else [*roots, "index", "item"], earlier + _names(step.do)
        yield from in_sequence(step.do, roots, earlier)
        yield from _bad_placeholders(where, _template_of(step.until), roots, earlier)

    yield from _repeated(key, "step name", _names(workflow.steps))
    yield from in_sequence(workflow.steps, ["input", "steps"], [])
    yield from _bad_placeholders(f"{key}.output", workflow.output, ["input", "steps"], _names(workflow.steps))
    if (most := _most_actions(workflow.steps)) > _MOST_ACTIONS:
        yield f"{key}: it could take {most:,} steps, and the limit is {_MOST_ACTIONS:,}; lower max_iterations"


def _names(steps: list[Step]) -> list[str]:
    return [step.name for step in walk(steps)]


def _template_of(condition: Condition | None) -> Any:
    return condition and condition.model_dump()


def _most_actions(steps: list[Step]) -> int:
    return sum(
        step.is_action + _most_actions(step.children) * (step.max_iterations if step.do else 1) for step in steps
    )

"""What is installed, as one caller can use it; and the audit record of how that changes."""

from collections.abc import Iterator
from functools import partial
from typing import Literal

from anyio.to_thread import run_sync
from pydantic import BaseModel, Field

from subsystems.hoziron.agents import Agents
from subsystems.hoziron.answers import digest_of
from subsystems.hoziron.definitions import Definitions, walk
from subsystems.hoziron.door import Door, Fleet
from subsystems.hoziron.store import Store
from subsystems.hoziron.workflows import Workflows

Category = Literal["agents", "competencies", "skills", "integrations", "workflows"]


class Entry(BaseModel):
    category: Category
    name: str
    status: Literal["ready", "degraded", "unconfigured", "unavailable"]
    detail: str | None = Field(default=None, description="Why it is not ready.")
    description: str = ""
    id: str | None = Field(default=None, description="An agent's UUID.")
    kind: Literal["model", "tool"] | None = Field(default=None, description="An agent's kind.")
    tools: list[str] = Field(default=[], description="The fleet tools that it uses.")
    requires: list[str] = Field(default=[], description="The keys that a workflow's input must have.")
    tool_count: int | None = Field(default=None, description="How many tools an integration offers this caller.")


def entries(found: Definitions, agents: Agents, workflows: Workflows, fleet: Fleet) -> Iterator[Entry]:
    def entry(category: Category, name: str, tools: list[str], obstacle: str | None = None) -> Entry:
        made = Entry(category=category, name=name, status="ready", tools=list(dict.fromkeys(tools)))
        made.description = getattr(found, category)[name].description
        if obstacle:
            made.status, made.detail = "unconfigured", obstacle
        elif missing := fleet.lacking(made.tools):
            made.status = "unavailable" if missing == made.tools else "degraded"
            made.detail = f"the fleet does not offer you: {', '.join(missing)}"
        return made

    for name, agent in found.agents.items():
        made = entry("agents", name, found.tools_of_agent(name), agents.obstacle(name))
        made.id, made.kind = found.agent_id(name), "tool" if agent.tool else "model"
        yield made
    for name, competency in found.competencies.items():
        yield entry("competencies", name, found.tools_of_skills(competency.skills))
    for name, skill in found.skills.items():
        yield entry("skills", name, skill.tools)
    for app, count in fleet.answered.items():
        yield Entry(category="integrations", name=app, status="ready", tool_count=count)
    for down in fleet.unavailable:
        yield Entry(
            category="integrations", name=down["app"], status="unavailable", detail=f"{down['reason']}: {down['error']}"
        )
    for name, workflow in found.workflows.items():
        tools = [step.tool for step in walk(workflow.steps) if step.tool]
        tools += [tool for each in workflows.agents_of(name) for tool in found.tools_of_agent(each)]
        made = entry("workflows", name, tools, workflows.obstacle(name))
        made.requires = workflow.requires
        yield made


async def record_changes(found: Definitions, store: Store, node: str, door: Door) -> None:
    """Audits what differs from this node's last start. A change is remembered only once the log has it."""
    document = found.model_dump(mode="json", exclude_unset=True)
    document["routes"] = document.get("mcp_server", {}).get("tool_routes", {})
    now = {
        f"{section}/{name}": digest_of(definition)
        for section in ("models", "skills", "competencies", "agents", "workflows", "routes")
        for name, definition in document.get(section, {}).items()
    }
    rows = partial(store.rows, node=node)
    before = {
        row.name: row.digest for row in await run_sync(rows, "SELECT * FROM hoziron_installed WHERE node = :node")
    }
    for name in before | now:
        if name not in now:
            action, statement = "package.remove", "DELETE FROM hoziron_installed WHERE node = :node AND name = :name"
        elif now[name] != before.get(name):
            action = "package.update" if name in before else "package.install"
            statement = """INSERT INTO hoziron_installed VALUES (:node, :name, :digest)
                ON CONFLICT (node, name) DO UPDATE SET digest = excluded.digest"""
        else:
            continue
        await door.record("package_lifecycle", action, name)
        await run_sync(partial(rows, statement, name=name, digest=now.get(name)))

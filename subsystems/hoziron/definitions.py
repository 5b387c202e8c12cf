"""Every key of hoziron.toml. Runs store their `Workflow`, so a later release must still read today's."""

import uuid
from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator

from subsystems.hoziron.failure import Failure, choices

Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}$")]
Text = Annotated[str, Field(min_length=1)]
Seconds = Annotated[float, Field(gt=0, le=86_400)]

_AGENT_NAMESPACE = uuid.UUID("5d0c1f0e-7a53-4b8e-9c55-3f1d6f7b2a41")


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False, serialize_by_alias=True)

    def given(self) -> set[str]:
        """The keys that were written, as the file spells them."""
        return {type(self).model_fields[name].alias or name for name in self.model_fields_set}

    def check_kind(self, kinds: dict[str, set[str]], common: set[str]) -> None:
        """Exactly one key of `kinds` is given, and beside it only the keys that go with it."""
        present = [kind for kind in kinds if kind in self.given()]
        if len(present) != 1:
            raise ValueError(f"give exactly one of: {', '.join(kinds)}")
        if stray := self.given() - common - kinds[present[0]] - {present[0]}:
            raise ValueError(f"{min(stray)} has no meaning beside {present[0]}")


class Model(Table):
    api: Literal["openai", "anthropic"] = "openai"
    name: str = ""
    base_url: Annotated[str, Field(pattern=r"^(https?://[^\s/]\S*)?$")] = ""
    api_key: Annotated[str, Field(pattern=r"^[!-~]*$", exclude=True, repr=False)] = ""
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    max_tokens: Annotated[int, Field(gt=0)] | None = None


class Skill(Table):
    description: str = ""
    tools: Annotated[list[Text], Field(min_length=1)]


class Competency(Table):
    description: str = ""
    prompt: Text
    skills: list[Name] = []


class Agent(Table):
    """A tool agent if it has `tool`, and else a model agent."""

    description: str = ""
    id: Annotated[uuid.UUID, Field(strict=False)] | None = None
    timeout: Seconds = 120
    tool: Text | None = None
    arguments: dict[str, JsonValue] = {}
    competencies: list[Name] = []
    model: Name = "default"
    max_steps: Annotated[int, Field(ge=1, le=200)] = 10

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        self.check_kind(
            {"tool": {"arguments"}, "competencies": {"model", "max_steps"}}, {"description", "id", "timeout"}
        )
        return self


class Condition(Table):
    """Every test that is given must hold. With none, the value must not be null, false, zero or empty."""

    value: JsonValue
    equals: JsonValue = None
    not_equals: JsonValue = None
    contains: JsonValue = None
    above: int | float | str | None = None
    below: int | float | str | None = None


Steps = Annotated[list["Step"], Field(max_length=100)]
_ACTION_KEYS = {"idempotent", "retries", "retry_delay"}


class Step(Table):
    name: Name
    on_error: Literal["fail", "skip", "retry"] = "fail"

    tool: Text | None = None
    arguments: dict[str, JsonValue] = {}
    timeout: Seconds = 300
    agent: Text | None = None
    message: JsonValue = None
    idempotent: bool = False
    retries: Annotated[int, Field(ge=1, le=100)] = 2
    retry_delay: Annotated[float, Field(ge=0, le=3600)] = 1

    steps: Steps = []
    parallel: Annotated[Steps, Field(max_length=16)] = []
    condition: Condition | None = Field(default=None, alias="if")
    then: Steps = []
    otherwise: Steps = Field(default=[], alias="else")
    for_each: JsonValue = None
    until: Condition | None = None
    do: Steps = []
    max_iterations: Annotated[int, Field(ge=1)] = 100

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        loop = {"do", "max_iterations"}
        actions = {"tool": {"arguments", "timeout"} | _ACTION_KEYS, "agent": {"message"} | _ACTION_KEYS}
        blocks = {"steps": set(), "parallel": set(), "if": {"then", "else"}, "for_each": loop, "until": loop}
        self.check_kind(actions | blocks, {"name", "on_error"})
        if self.agent and self.message is None:
            raise ValueError("an agent step needs a message")
        if not self.is_action and not self.children:
            raise ValueError("this step holds no steps; fill its steps, parallel, then or do")
        if self.on_error == "retry" and not self.is_action:
            raise ValueError('on_error = "retry" goes on a tool or agent step')
        if self.on_error != "retry" and self.given() & {"retries", "retry_delay"}:
            raise ValueError('retries and retry_delay need on_error = "retry"')
        return self

    @property
    def is_action(self) -> bool:
        return bool(self.tool or self.agent)

    @property
    def children(self) -> list["Step"]:
        return [*self.steps, *self.parallel, *self.then, *self.otherwise, *self.do]


def walk(steps: list[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        yield from walk(step.children)


class Workflow(Table):
    description: str = ""
    requires: list[Text] = []
    steps: Annotated[Steps, Field(min_length=1)]
    output: JsonValue = None


class ToolRoutes(Table):
    hoziron_fnol: Text | None = None


class McpServer(Table):
    tool_routes: ToolRoutes = ToolRoutes()


class Limits(Table):
    max_depth: Annotated[int, Field(ge=0, le=3)] = 2  # the door allows no more
    max_runs_per_caller: Annotated[int, Field(gt=0)] = 50
    max_runs: Annotated[int, Field(gt=0)] = 500
    outage_wait: Annotated[float, Field(ge=0, le=86_400)] = 300
    retention_days: Annotated[float, Field(gt=0)] = 30


class Definitions(Table):
    models: dict[Name, Model] = {}
    skills: dict[Name, Skill] = {}
    competencies: dict[Name, Competency] = {}
    agents: dict[Name, Agent] = {}
    workflows: dict[Name, Workflow] = {}
    mcp_server: McpServer = McpServer()
    limits: Limits = Limits()

    def agent_id(self, name: str) -> str:
        return str(self.agents[name].id or uuid.uuid5(_AGENT_NAMESPACE, name))

    def agent_named(self, name_or_id: str) -> str:
        for name in self.agents:
            if name_or_id == name or name_or_id.lower() == self.agent_id(name):
                return name
        raise Failure(f"there is no agent {name_or_id!r}; choose from: {choices(self.agents)}")

    def tools_of_skills(self, skills: list[str]) -> list[str]:
        return list(dict.fromkeys(tool for skill in skills for tool in self.skills[skill].tools))

    def tools_of_agent(self, name: str) -> list[str]:
        """Names, or patterns with `*`."""
        agent = self.agents[name]
        if agent.tool:
            return [agent.tool]
        return self.tools_of_skills([skill for each in agent.competencies for skill in self.competencies[each].skills])

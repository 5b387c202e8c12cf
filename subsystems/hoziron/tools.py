"""The five tools."""

import itertools
import json
import uuid
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import anyio
from anyio.to_thread import run_sync
from mcp.server.mcpserver import Context, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, InputRequiredResult, TextContent, ToolAnnotations
from pydantic import BaseModel, Field

from subsystems.hosting import READ_ONLY, CurrentCaller, ShortText, Subsystem
from subsystems.hoziron import registry
from subsystems.hoziron.door import MAY_HAVE_RUN, Delegate
from subsystems.hoziron.errands import Answer, Errand
from subsystems.hoziron.failure import Failure, choices
from subsystems.hoziron.parts import Parts
from subsystems.hoziron.runs import RunStatus, RunSummary
from subsystems.hoziron.store import StoreDown, owner_of

_INSTRUCTIONS = "Hand work to agents and workflows, which act with your permissions. hoziron_registry lists them."
_RESTRICTED = {"hoziron_audit": frozenset({"admin", "operator"})}
_ACTS = ToolAnnotations(read_only_hint=False, destructive_hint=True, idempotent_hint=False, open_world_hint=True)
_ADDS = ToolAnnotations(read_only_hint=False, destructive_hint=False, idempotent_hint=False, open_world_hint=True)
_LARGEST_INPUT = 1 << 20

AuditCategory = Literal[
    "agent_lifecycle",
    "model_interaction",
    "tool_invocation",
    "data_access",
    "trust_enforcement",
    "system_event",
    "package_lifecycle",
    "pii",
    "routing",
]


class Registry(BaseModel):
    entries: list[registry.Entry]


class Event(BaseModel):
    seq: int
    time: str
    actor: str
    category: str
    action: str
    target: str | None
    outcome: str
    duration_ms: float | None
    count: int


class Events(BaseModel):
    events: list[Event]


class WorkflowSummary(BaseModel):
    name: str
    description: str
    requires: list[str]


class WorkflowReply(BaseModel):
    run_id: str | None = Field(default=None, description="From start and status.")
    run: RunStatus | None = Field(default=None, description="From status.")
    workflows: list[WorkflowSummary] | None = Field(default=None, description="From list: what can be started.")
    runs: list[RunSummary] | None = Field(default=None, description="From list: the newest 50 runs.")


class Receipt(Answer):
    notice_id: str


@dataclass(frozen=True)
class Visit:
    """One call: the parts that serve it, and its caller's way back through the door."""

    parts: Parts
    delegate: Delegate
    trusted: bool


async def _visit(context: Context) -> Visit:
    request = context.request_context
    headers = request.request.headers if request.request else {}
    token, grant = headers.get("x-fleetdoor-token"), headers.get("x-fleetdoor-grant")
    if not token or not grant:
        raise Failure("the door sent no credential for the caller; give this app `delegate = true` in fleetdoor.toml")
    parts: Any = request.lifespan_context
    delegate = Delegate(parts.door, grant, int(headers.get("x-fleetdoor-depth", 0)), token)
    return Visit(parts, delegate, headers.get("x-user-trusted") == "true")


CurrentVisit = Annotated[Visit, Resolve(_visit)]


class Hoziron(Subsystem):
    def __init__(self, lifespan: Callable[[object], AbstractAsyncContextManager[Parts]]):
        super().__init__("hoziron", instructions=_INSTRUCTIONS, restricted=_RESTRICTED, lifespan=lifespan)
        self.tool(title="List what is installed", annotations=READ_ONLY)(hoziron_registry)
        self.tool(title="Query the audit log", annotations=READ_ONLY)(hoziron_audit)
        self.tool(title="Run an agent", annotations=_ACTS)(hoziron_agent)
        self.tool(title="List, start or inspect workflows", annotations=_ACTS)(hoziron_workflow)
        self.tool(title="Give first notice of loss", annotations=_ADDS)(hoziron_fnol)

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None = None
    ) -> CallToolResult | InputRequiredResult:
        """Marks an error that may have had an effect as the door does, so that whoever retries can tell."""
        try:
            return await super().call_tool(name, arguments, context)
        except ToolError as error:
            if not (isinstance(error.__cause__, Failure) and error.__cause__.may_have_run):
                raise
            return CallToolResult(content=[TextContent(text=str(error))], is_error=True, _meta={MAY_HAVE_RUN: True})


async def hoziron_registry(
    visit: CurrentVisit,
    category: Literal[registry.Category, "all"] = "all",
    name_filter: Annotated[ShortText, Field(description="Part of a name, in any case.")] = "",
) -> Registry:
    """List the agents, competencies, skills, integrations (the fleet's apps) and workflows, each with its status."""
    parts = visit.parts
    entries = registry.entries(parts.definitions, parts.agents, parts.workflows, await visit.delegate.fleet())
    part = name_filter.casefold()
    return Registry(
        entries=[each for each in entries if category in ("all", each.category) and part in each.name.casefold()]
    )


async def hoziron_audit(
    visit: CurrentVisit,
    limit: Annotated[int, Field(ge=1, le=500)] = 50,
    category: AuditCategory | None = None,
    actor: Annotated[str | None, Field(max_length=1000, description="Matched exactly.")] = None,
    since: Annotated[
        ShortText | None, Field(description="An ISO-8601 date or time. UTC unless it has an offset.")
    ] = None,
) -> Events:
    """Query the door's audit log, newest first. For admins and operators."""
    if since is not None:
        moment = _iso_time("since", since)
        since = moment.replace(tzinfo=moment.tzinfo or UTC).isoformat()
    query = {"limit": limit, "category": category, "actor": actor, "since": since}
    return Events(**await visit.delegate.events({key: value for key, value in query.items() if value is not None}))


async def hoziron_agent(
    visit: CurrentVisit,
    caller: CurrentCaller,
    context: Context,
    agent: Annotated[ShortText, Field(description="A name or UUID from hoziron_registry.")],
    message: Annotated[str, Field(min_length=1, max_length=100_000, description="Text, or JSON for a tool agent.")],
    idempotency_key: Annotated[
        str | None,
        Field(min_length=1, max_length=200, description="Repeat it to get the first result without a second run."),
    ] = None,
) -> Answer:
    """Run an agent with your own permissions, and return its answer."""
    parts = visit.parts
    errand = _errand(visit, context, parts.definitions.agent_named(agent), message)
    if idempotency_key is None:
        return await parts.agents.run(errand)
    definition = parts.definitions.agents[errand.agent]
    # Cancelling a tool agent's one call would only lose the result that the key is there to keep.
    return await parts.answers.once(
        owner_of(caller), idempotency_key, errand, definition.timeout, cancellable=not definition.tool
    )


async def hoziron_workflow(
    visit: CurrentVisit,
    caller: CurrentCaller,
    action: Literal["list", "start", "status"],
    workflow: Annotated[ShortText | None, Field(description="For start. With list, shows only this one.")] = None,
    input: Annotated[dict[str, Any] | str | None, Field(description="For start: an object, or text.")] = None,
    run_id: Annotated[ShortText | None, Field(description="For status.")] = None,
) -> WorkflowReply:
    """List workflows and your runs, start a run (it returns a run_id at once), or show the status of each step."""
    workflows, owner = visit.parts.workflows, owner_of(caller)
    visible = None if visit.trusted else owner
    if action == "start":
        return WorkflowReply(run_id=await workflows.start(owner, workflow or "", _run_input(input), visit.delegate))
    if action == "status":
        if not run_id:
            raise Failure("status needs the run_id that start returned")
        with suppress(ValueError):
            run_id = str(uuid.UUID(run_id))
            if run := await run_sync(workflows.runs.status, run_id, visible):
                return WorkflowReply(run_id=run_id, run=run)
        raise Failure(f"there is no run {run_id!r}; the action list shows the ones you can see")
    shown = {workflow: workflows.named(workflow)} if workflow else visit.parts.definitions.workflows
    return WorkflowReply(
        workflows=[
            WorkflowSummary(name=name, description=each.description, requires=each.requires)
            for name, each in shown.items()
        ],
        runs=await run_sync(workflows.runs.newest, visible, workflow or None),
    )


async def hoziron_fnol(
    visit: CurrentVisit,
    caller: CurrentCaller,
    context: Context,
    notice_text: Annotated[str, Field(max_length=20_000, description="What happened, in the claimant's words.")],
    policy_number: ShortText | None = None,
    claimant_name: ShortText | None = None,
    date_of_loss: Annotated[ShortText | None, Field(description="ISO-8601, such as 2026-03-14.")] = None,
) -> Receipt:
    """Give first notice of an insurance loss. It is stored, then handed to an agent. Each call is a new notice."""
    if not notice_text.strip():
        raise Failure("notice_text is blank; say what happened")
    if date_of_loss is not None:
        date_of_loss = _iso_time("date_of_loss", date_of_loss).date().isoformat()
    optional = {"policy_number": policy_number, "claimant_name": claimant_name, "date_of_loss": date_of_loss}
    notice = {"notice_text": notice_text} | {key: value for key, value in optional.items() if value is not None}
    definitions, notices = visit.parts.definitions, visit.parts.notices
    # A notice that was received is seen through, even if its sender hangs up.
    with anyio.CancelScope(shield=True):
        notice_id = await run_sync(notices.add, owner_of(caller), notice)
        try:
            if not (route := definitions.mcp_server.tool_routes.hoziron_fnol):
                raise Failure(
                    "there is no route: set hoziron_fnol under [mcp_server.tool_routes] in hoziron.toml "
                    f"to one of: {choices(definitions.agents)}"
                )
            message = json.dumps({"notice_id": notice_id} | notice, ensure_ascii=False)
            answer = await visit.parts.agents.run(_errand(visit, context, definitions.agent_named(route), message))
        except Failure as failure:
            with suppress(StoreDown):
                await run_sync(notices.settle, notice_id, "failed", str(failure))
            told = f"the notice is stored as {notice_id}, but its hand-over failed: {failure}"
            raise Failure(told, may_have_run=failure.may_have_run) from None
        with suppress(StoreDown):  # an error now would have the caller give the notice twice
            await run_sync(notices.settle, notice_id, "handled", answer.agent)
    return Receipt(notice_id=notice_id, **dict(answer))


def _errand(visit: Visit, context: Context, agent: str, message: str) -> Errand:
    count = itertools.count(1)
    return Errand(agent, message, visit.delegate, lambda text: context.report_progress(next(count), message=text))


def _iso_time(parameter: str, text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise Failure(
            f"{parameter} {text!r} is not an ISO-8601 date; write one such as 2026-03-14 or 2026-03-14T09:30:00Z"
        ) from None


def _run_input(given: dict[str, Any] | str | None) -> Any:
    """Some clients send an object as JSON text."""
    if len(json.dumps(given)) > _LARGEST_INPUT:
        raise Failure("input is over 1 MiB")
    if isinstance(given, str):
        with suppress(ValueError, RecursionError):
            if isinstance(parsed := json.loads(given), dict):
                return parsed
    return {} if given is None else given

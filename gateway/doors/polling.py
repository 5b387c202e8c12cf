"""A modern app's tool that runs only as a task, for a legacy client: the door makes the task, and polls it."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from msgspec import Raw
from msgspec.structs import replace

from gateway.protocol import names
from gateway.protocol.calls import Call, Fields, Handler, Outcome
from gateway.protocol.faults import AppError, Code, Fault
from gateway.protocol.jsonrpc import ErrorObject, members, peek, raw
from gateway.runtime.sweep import Deadline

_POLL_AT_MOST_EVERY = 0.25  # each poll counts toward the caller's rate


def needs_a_task(call: Call, fault: Fault) -> bool:
    if fault.kind is not Code.MISSING_CAPABILITY or call.method != names.CALL_TOOL or not isinstance(fault.data, Raw):
        return False
    return names.TASKS_EXTENSION in members(members(members(fault.data).get("requiredCapabilities")).get("extensions"))


async def run_as_task(call: Call, handler: Handler, ask: Callable[[Fields], Awaitable[Fields]]) -> Outcome:
    declared = members(call.capabilities)
    extensions: dict[str, object] = {**members(declared.get("extensions")), names.TASKS_EXTENSION: {}}
    params = {name: value for name, value in call.params.items() if name != "task"}
    call = replace(call, params=params, capabilities=raw(declared | {"extensions": extensions}))
    outcome = await handler(call)
    if peek(outcome.fields.get("resultType"), str, "") != "task":
        return outcome
    task, task_id = outcome.fields, peek(outcome.fields.get("taskId"), str, "")
    answered: set[str] = set()

    def about_it(method: str, **more: Raw) -> Awaitable[Outcome]:
        return handler(replace(call, method=method, name=task_id, params={"taskId": raw(task_id), **more}, route=None))

    try:
        while (status := peek(task.get("status"), str, "")) in ("working", "input_required") or task is outcome.fields:
            if new := {key: asked for key, asked in members(task.get("inputRequests")).items() if key not in answered}:
                await about_it("tasks/update", inputResponses=raw(await ask(new)))
                answered.update(new)
            elif task is not outcome.fields:
                await asyncio.sleep(min(max(peek(task.get("pollIntervalMs"), float, 0) / 1000, _POLL_AT_MOST_EVERY), 5))
            task = (await about_it("tasks/get")).fields
    except BaseException:
        with suppress(Fault, TimeoutError), Deadline(2):
            await about_it("tasks/cancel")
        raise
    if status == "completed":
        return Outcome(members(task.get("result")))
    error = peek(
        task.get("error"), ErrorObject, ErrorObject(Code.INTERNAL.value[0], f"the task ended as {status[:40]!r}")
    )
    raise AppError(error.code, error.message, error.data)

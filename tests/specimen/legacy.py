"""Revisions 2024-11-05 to 2025-11-25: a session, in which a question is a request from server to client."""

import asyncio
import itertools
from functools import partial

from . import catalog
from .context import Context, Undeclared, refuses
from .rpc import (
    INTERNAL,
    INVALID_PARAMS,
    INVALID_REQUEST,
    LEGACY,
    LEVELS,
    MODERN_KEYS,
    NO_METHOD,
    RESERVED,
    Failure,
    notification,
)
from .tasks import POLL_MS, TTL_MS, Task

TASK_CAPABILITY = {"tasks": {"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}}}


class Session:
    def __init__(self, newest, session_id=None, *, handshake=True):
        self.id = session_id
        self.revision = newest
        self.capabilities = {}
        self.greeted = self.ready = not handshake
        self.closed = asyncio.Event()
        self._strict = handshake
        self._log_level = "debug"
        self._subscriptions = set()
        self._tasks = {}
        self._questions = {}
        self._question_ids = itertools.count()  # from 0 in each session, so that ids collide as real ones do
        self._push = None

    @property
    def watched(self):
        return self._push is not None

    async def watch_until_closed(self, push):
        """Send what belongs to no request to `push`."""
        self._push = push
        catalog.listeners.add(self._hear)
        try:
            await self.closed.wait()
        finally:
            catalog.listeners.discard(self._hear)
            self._push = None

    def _hear(self, method, params):
        if not self.ready or ("uri" in params and params["uri"] not in self._subscriptions):
            return False
        self._push(notification(method, params))
        return True

    def take(self, exchange):
        """Take a notification, or the answer to a question."""
        if exchange.method == "notifications/initialized":
            self.ready = self.greeted
        elif exchange.method is None:
            waiting = self._questions.get(exchange.message["id"])
            if waiting and not waiting.done():
                waiting.set_result(exchange.message)

    async def answer(self, exchange):
        self._validate(exchange)
        asker = partial(self._ask, exchange.send)
        try:
            return await self._dispatch(
                Context(exchange, self.revision, self.capabilities, self._log_level, asker, self.id)
            )
        except Undeclared as error:
            if exchange.method == "tools/call":
                return refuses(str(error))
            raise Failure(INVALID_REQUEST, str(error)) from None

    def _validate(self, exchange):
        if exchange.method == "server/discover":
            raise Failure(NO_METHOD, "Method not found")
        modern = (MODERN_KEYS & exchange.meta.keys()) | ({"requestState", "inputResponses"} & exchange.params.keys())
        if modern and self._strict:
            raise Failure(INVALID_PARAMS, f"Not part of this revision: {', '.join(sorted(modern))}")
        if not self.ready and exchange.method not in ("initialize", "ping"):
            raise Failure(INVALID_REQUEST, "Send initialize and notifications/initialized first")

    async def _dispatch(self, context):
        params = context.exchange.params
        match context.exchange.method, params:
            case "initialize", _:
                return self._initialize(params)
            case "tools/call", _:
                return await self._call(context)
            case "tasks/list" | "tasks/get" | "tasks/cancel" | "tasks/result", _ if self.revision == LEGACY[-1]:
                return await self._serve_task(context.exchange)
            case "logging/setLevel", {"level": level} if level in LEVELS:
                self._log_level = level
            case "resources/subscribe", {"uri": str(uri)}:
                self._subscriptions.add(uri)
            case "resources/unsubscribe", {"uri": str(uri)}:
                self._subscriptions.discard(uri)
            case "logging/setLevel" | "resources/subscribe" | "resources/unsubscribe", _:
                raise Failure(INVALID_PARAMS, "Missing or malformed params")
            case "ping", _:
                pass
            case _:
                return await catalog.serve(context)
        return {}

    def _initialize(self, params):
        if self.greeted:
            raise Failure(INVALID_REQUEST, "Already initialized")
        match params:
            case {
                "protocolVersion": str(asked),
                "capabilities": dict(),
                "clientInfo": {"name": str(), "version": str()},
            }:
                self.greeted = True
            case _:
                raise Failure(INVALID_PARAMS, "initialize needs protocolVersion, capabilities and clientInfo")
        if asked in LEGACY:
            self.revision = min(asked, self.revision)
        self.capabilities = dict(params["capabilities"])
        if self.revision < "2025-06-18":
            self.capabilities.pop("elicitation", None)
        return {
            "protocolVersion": self.revision,
            "capabilities": catalog.CAPABILITIES | (TASK_CAPABILITY if self.revision == LEGACY[-1] else {}),
            "serverInfo": catalog.SERVER_INFO,
            "instructions": catalog.INSTRUCTIONS,
        }

    async def _ask(self, send, questions, stateless=False):
        ids = {name: next(self._question_ids) for name in questions}
        try:
            for name, question_id in ids.items():
                self._questions[question_id] = asyncio.Future()
                send({"jsonrpc": "2.0", "id": question_id, **questions[name]})
            replies = {name: await self._questions[question_id] for name, question_id in ids.items()}
        finally:
            for question_id in ids.values():
                self._questions.pop(question_id, None)
        if errors := [reply["error"] for reply in replies.values() if "error" in reply]:
            raise Failure(INTERNAL, "The client did not answer", errors[0])
        return {name: reply["result"] for name, reply in replies.items()}

    async def _call(self, context):
        tool, arguments = catalog.find_tool(self.revision, context.exchange.params)
        as_task = "task" in context.exchange.params and self.revision == LEGACY[-1]
        if tool.task == (None if as_task else "required"):
            raise Failure(NO_METHOD, f"This tool {'cannot' if as_task else 'must'} be called as a task")

        async def work(inner):
            return await tool.run(inner, await tool.prepare(inner, arguments))

        return {"task": _describe(Task(self._tasks, context, work))} if as_task else await work(context)

    async def _serve_task(self, exchange):
        if exchange.method == "tasks/list":
            return {"tasks": [_describe(task) for task in self._tasks.values()]}
        task = Task.find(self._tasks, exchange.params)
        if exchange.method == "tasks/result":
            return await self._task_result(task, exchange.send)
        if exchange.method == "tasks/cancel":
            if task.ended:
                raise Failure(INVALID_PARAMS, "The task has already ended")
            task.cancel()
        return _describe(task)

    async def _task_result(self, task, send):
        related = {"_meta": {RESERVED + "related-task": {"taskId": task.id}}}
        while not task.ended:
            if task.questions:
                tagged = {name: each | {"params": each["params"] | related} for name, each in task.questions.items()}
                task.answer(await self._ask(send, tagged))
            else:
                await task.change()
        if task.result is None:
            raise task.failure or Failure(INVALID_PARAMS, "The task was cancelled")
        return task.result | related


def _describe(task):
    described = task.describe() | {"ttl": TTL_MS, "pollInterval": POLL_MS}
    # In this era a tool error fails its task.
    return described | ({"status": "failed"} if task.result and task.result.get("isError") else {})

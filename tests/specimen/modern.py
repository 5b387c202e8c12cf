"""Revision 2026-07-28: nothing is kept between requests, so a tool that asks is run again with the answers so far."""

import asyncio
import base64
import hmac
import json

from . import catalog, mirrors
from .context import Context, Undeclared
from .rpc import (
    CAPABILITIES,
    CLIENT_INFO,
    INVALID_PARAMS,
    LEVELS,
    LOG_LEVEL,
    MODERN,
    RESERVED,
    VERSION,
    Failure,
    encode,
    notification,
)
from .tasks import POLL_MS, TTL_MS, Task

MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022
TASKS = RESERVED + "tasks"
CACHEABLE = {"server/discover", "tools/list", "prompts/list", "resources/list", "resources/templates/list"}
CACHEABLE |= {"resources/read"}
FILTERS = {f"notifications/{kind}/list_changed": f"{kind}ListChanged" for kind in ("tools", "prompts", "resources")}
STATE_KEY = b"specimen"  # fixed, so that a state outlives a restart; it shows up mistakes and guards no secret

_tasks = {}


class InputRequired(Exception):
    def __init__(self, fields):
        self.result = {"resultType": "input_required", **fields}


class Rounds:
    """Replays the rounds kept in requestState, takes the next from inputResponses, and stops at a new one."""

    def __init__(self, params):
        self._call = json.dumps([params.get("name"), params.get("arguments", {})], sort_keys=True)
        self._has_state = "requestState" in params
        self._rounds = self._open(params["requestState"]) if self._has_state else []
        self._fresh = params.get("inputResponses", {})
        self._asked = 0
        if not isinstance(self._fresh, dict):
            raise Failure(INVALID_PARAMS, "inputResponses must be an object")

    async def ask(self, questions, stateless):
        if self._asked == len(self._rounds):
            if self._fresh and not (stateless or self._has_state):
                raise Failure(INVALID_PARAMS, "inputResponses came without the requestState")
            if stateless and self._has_state:
                raise Failure(INVALID_PARAMS, "This call gave out no requestState")
            if not questions.keys() <= self._fresh.keys():
                state = self._seal(base64.b64encode(encode(self._rounds)).decode())
                raise InputRequired({"inputRequests": questions} | ({} if stateless else {"requestState": state}))
            self._rounds.append({name: self._fresh[name] for name in questions})
            self._fresh = {}
        self._asked += 1
        return self._rounds[self._asked - 1]

    def _seal(self, body):
        return f"{body}.{hmac.digest(STATE_KEY, encode([self._call, body]), 'sha256').hex()}"

    def _open(self, state):
        body = str(state).partition(".")[0]
        if state != self._seal(body):
            raise Failure(INVALID_PARAMS, "requestState was altered, or belongs to another call")
        return json.loads(base64.b64decode(body))


async def answer(exchange):
    _validate(exchange)
    params, meta = exchange.params, exchange.meta
    resumed = "requestState" in params or "inputResponses" in params
    context = Context(exchange, MODERN, meta[CAPABILITIES], meta.get(LOG_LEVEL), Rounds(params).ask, resumed=resumed)
    try:
        result = await _dispatch(context)
    except InputRequired as pause:
        return pause.result
    except Undeclared as error:
        raise Failure(MISSING_CAPABILITY, str(error), {"requiredCapabilities": error.required}, 400) from None
    hints = {"ttlMs": 0, "cacheScope": "private"} if exchange.method in CACHEABLE else {}
    return {"resultType": "complete", **hints, **result}


def _unsupported(requested):
    data = {"supported": [MODERN], "requested": requested}
    return Failure(UNSUPPORTED_VERSION, "Unsupported protocol version", data, 400)


def _validate(exchange):
    meta = exchange.meta
    if exchange.method == "initialize" and VERSION not in meta:
        raise _unsupported(str(exchange.params.get("protocolVersion")))
    info = meta.get(CLIENT_INFO, {"name": "", "version": ""})
    valid = {
        VERSION: isinstance(meta.get(VERSION), str),
        CAPABILITIES: isinstance(meta.get(CAPABILITIES), dict),
        CLIENT_INFO: isinstance(info, dict) and {"name", "version"} <= info.keys(),
        LOG_LEVEL: meta.get(LOG_LEVEL, "info") in LEVELS,
        "progressToken": type(meta.get("progressToken", 0)) in (int, str),
    }
    if wrong := [key for key, good in valid.items() if not good]:
        raise Failure(INVALID_PARAMS, f"Missing or malformed in _meta: {', '.join(wrong)}", status=400)
    if exchange.headers is not None:
        mirrors.check_version(exchange)
    if meta[VERSION] != MODERN:
        raise _unsupported(meta[VERSION])
    if exchange.headers is not None:
        mirrors.check_routing(exchange)


async def _dispatch(context):
    match context.exchange.method:
        case "server/discover":
            return {
                "supportedVersions": [MODERN],
                "capabilities": catalog.CAPABILITIES | {"extensions": {TASKS: {}}},
                "instructions": catalog.INSTRUCTIONS,
                "_meta": {RESERVED + "serverInfo": catalog.SERVER_INFO},
            }
        case "subscriptions/listen":
            return await _listen(context.exchange)
        case "tools/call":
            return await _call(context)
        case "tasks/get" | "tasks/update" | "tasks/cancel":
            return _serve_task(context)
    return await catalog.serve(context)


async def _listen(exchange):
    wanted = exchange.params.get("notifications")
    if not isinstance(wanted, dict):
        raise Failure(INVALID_PARAMS, "notifications must be an object")
    agreed = {key: wanted[key] for key in (*FILTERS.values(), "resourceSubscriptions") if wanted.get(key)}
    tag = {"_meta": {RESERVED + "subscriptionId": exchange.message["id"]}}

    def hear(method, params):
        if FILTERS.get(method) not in agreed and params.get("uri") not in agreed.get("resourceSubscriptions", ()):
            return False
        exchange.send(notification(method, params | tag))
        return True

    exchange.send(notification("notifications/subscriptions/acknowledged", {"notifications": agreed, **tag}))
    catalog.listeners.add(hear)
    try:
        await asyncio.Future()
    finally:
        catalog.listeners.discard(hear)


def _takes_tasks(context, required):
    declared = TASKS in context.capabilities.get("extensions", {})
    if required and not declared:
        raise Undeclared({"extensions": {TASKS: {}}})
    return declared


async def _call(context):
    tool, arguments = catalog.find_tool(MODERN, context.exchange.params)
    as_task = tool.task and _takes_tasks(context, required=tool.task == "required")
    arguments = await tool.prepare(context, arguments)
    if not as_task:
        return await tool.run(context, arguments)
    return {"resultType": "task", **_describe(Task(_tasks, context, lambda inner: tool.run(inner, arguments)))}


def _describe(task):
    return task.describe() | {"ttlMs": TTL_MS, "pollIntervalMs": POLL_MS}


def _serve_task(context):
    _takes_tasks(context, required=True)
    task = Task.find(_tasks, context.exchange.params)
    match context.exchange.method:
        case "tasks/update":
            task.answer(context.exchange.params.get("inputResponses", {}))
            return {}
        case "tasks/cancel":
            task.cancel()
            return {}
    details = {
        "inputRequests": task.questions,
        "result": task.result and {"resultType": "complete", **task.result},
        "error": task.failure and task.failure.error,
    }
    return _describe(task) | {name: value for name, value in details.items() if value}

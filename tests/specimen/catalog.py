"""The registry of tools, and the methods that mean the same in both eras."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from . import content
from .context import refuses
from .rpc import INVALID_PARAMS, LEGACY, NO_METHOD, Failure, remember

SERVER_INFO = {"name": "specimen", "version": "1.0.0"}
INSTRUCTIONS = "A specimen for tests. Call echo to hear yourself."
CAPABILITIES = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
    "logging": {},
}

tools = {}
listeners = set()  # each takes (method, params) and says whether it passed the change on
_journal = {}


@dataclass
class Tool:
    listing: dict
    function: Callable
    since: str
    task: str | None
    prelude: Callable | None  # gathers more arguments before the call becomes a task
    journaled: bool

    async def prepare(self, context, arguments):
        return arguments | await self.prelude(context) if self.prelude else arguments

    async def run(self, context, arguments):
        if missing := [name for name in self.listing["inputSchema"].get("required", ()) if name not in arguments]:
            return refuses(f"Missing arguments: {', '.join(missing)}")
        key = arguments.get("key")
        counts = counts_for(key) if self.journaled and isinstance(key, str) else _no_counts()
        counts["started"] += not context.resumed
        try:
            result = await self.function(context, arguments)
        except asyncio.CancelledError:
            counts["cancelled"] += 1
            raise
        counts["finished"] += 1
        return result


def _no_counts():
    return {"started": 0, "finished": 0, "cancelled": 0}


def counts_for(key):
    return remember(_journal, key, _no_counts())


def takes(*required, **properties):
    """An input schema. A property is a schema, or the name of a type; required ones default to strings."""
    properties = dict.fromkeys(required, "string") | properties
    schemas = {name: {"type": kind} if isinstance(kind, str) else kind for name, kind in properties.items()}
    return {"type": "object", "properties": schemas} | ({"required": list(required)} if required else {})


def tool(schema=None, *, name=None, since=LEGACY[0], task=None, prelude=None, journaled=True, **fields):
    def register(function):
        title = name or function.__name__
        listing = {"name": title, "description": function.__doc__, "inputSchema": schema or takes(), **fields}
        tools[title] = Tool(listing, function, since, task, prelude, journaled)
        return function

    return register


def find_tool(revision, params):
    name, arguments = params.get("name"), params.get("arguments", {})
    found = tools.get(name) if isinstance(name, str) else None
    if found is None or found.since > revision:
        raise Failure(INVALID_PARAMS, f"Unknown tool: {name}")
    if not isinstance(arguments, dict):
        raise Failure(INVALID_PARAMS, "arguments must be an object")
    return found, arguments


def broadcast(method, params=None):
    return sum(listener(method, params or {}) for listener in listeners)


def _list_tools(revision):
    return [
        each.listing | ({"execution": {"taskSupport": each.task}} if each.task and revision == LEGACY[-1] else {})
        for each in tools.values()
        if each.since <= revision
    ]


async def serve(context):
    method, params = context.exchange.method, context.exchange.params
    if method.endswith("/list") and "cursor" in params:
        raise Failure(INVALID_PARAMS, "This app gave out no cursor")
    match method:
        case "tools/list":
            return {"tools": _list_tools(context.revision)}
        case "prompts/list":
            return {"prompts": [listing for listing, _ in content.prompts.values()]}
        case "resources/list":
            return {"resources": content.list_resources()}
        case "resources/templates/list":
            return {"resourceTemplates": [content.TEMPLATE]}
        case "prompts/get":
            return await content.get_prompt(context, params)
        case "resources/read":
            return content.read(context, params)
        case "completion/complete":
            return content.complete(params)
    raise Failure(NO_METHOD, f"Method not found: {method}", status=404)

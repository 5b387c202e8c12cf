"""Tools for the gateway's own scenarios. The package docstring describes them."""

import asyncio
import os

from .catalog import broadcast, counts_for, takes, tool
from .content import APP_HTML, PANEL
from .context import form, roots, sample, says, structured
from .rpc import LEVELS, MODERN, Failure, remember

KINDS = {"elicitation": lambda words: form(words, answer="string"), "sampling": sample, "roots": lambda _: roots()}

_latches = {}


def _latch(key):
    return remember(_latches, key, asyncio.Event())


def _header(kind, name):
    return {"type": kind, "x-mcp-header": name}


@tool({"type": "object"})
@tool(
    takes(
        region=_header("string", "Region"),
        shard=_header("integer", "Shard"),
        dry=_header("boolean", "Dry"),
        target=takes(zone=_header("string", "Zone")),
    ),
    name="routed",
)
async def echo(context, arguments):
    """Returns its arguments."""
    return structured(arguments)


@tool()
async def whoami(context, arguments):
    """Tells what the app saw of this request."""
    return structured(
        {
            "headers": context.exchange.headers or {},
            "meta": context.exchange.meta,
            "capabilities": context.capabilities,
            "session": context.session,
            "revision": context.revision,
            "pid": os.getpid(),
        }
    )


@tool(takes("key"))
async def wait(context, arguments):
    """Blocks until it is cancelled or its key is released."""
    context.progress(0, 1)
    await _latch(arguments["key"]).wait()
    return structured({"released": arguments["key"]})


@tool(takes("key"), journaled=False)
async def release(context, arguments):
    """Ends every wait on a key."""
    _latch(arguments["key"]).set()
    return structured({"released": arguments["key"]})


@tool(takes("key"), journaled=False)
async def journal(context, arguments):
    """Counts the calls with this key that started, finished and were cancelled."""
    return structured(dict(counts_for(arguments["key"])))


@tool(takes(kind={"type": "string", "enum": list(KINDS)}, text="string", rounds="integer", key="string"))
async def ask(context, arguments):
    """Asks the client a question, for some rounds, and returns the answers."""
    question = KINDS[arguments.get("kind", "elicitation")](arguments.get("text", "Well?"))
    answers = [(await context.ask(question=question))["question"] for _ in range(arguments.get("rounds", 1))]
    return structured({"answers": answers})


@tool(takes(count="integer", levels={"type": "array", "items": {"type": "string", "enum": list(LEVELS)}}))
async def chatter(context, arguments):
    """Sends progress and log messages."""
    count = arguments.get("count", 1)
    for step in range(1, count + 1):
        context.progress(step, count)
        for level in arguments.get("levels", ["info"]):
            context.log(level, f"{level} {step}")
        await asyncio.sleep(0)
    return structured({"count": count})


@tool(takes("what", what={"type": "string", "enum": ["tools", "prompts", "resources", "updated"]}, uri="string"))
async def announce(context, arguments):
    """Tells listeners that a list changed, or that a resource was updated."""
    if arguments["what"] == "updated":
        return structured({"told": broadcast("notifications/resources/updated", {"uri": arguments["uri"]})})
    return structured({"told": broadcast(f"notifications/{arguments['what']}/list_changed")})


@tool(takes("name"))
async def grow(context, arguments):
    """Adds a tool that echoes."""
    tool({"type": "object"}, name=arguments["name"])(echo)
    return await announce(context, {"what": "tools"})


@tool(takes("code", code="integer", message="string", data="object"))
async def fail(context, arguments):
    """Answers with a JSON-RPC error."""
    raise Failure(arguments["code"], arguments.get("message", "Failed on request"), arguments.get("data"))


@tool(takes(card="integer"), since="2025-06-18")
async def link(context, arguments):
    """Links to a card that is in no list."""
    uri = f"ui://card/{arguments.get('card', 1)}"
    return {"content": [{"type": "resource_link", "uri": uri, "name": "card", "mimeType": APP_HTML}]}


@tool(_meta={"ui": {"resourceUri": PANEL}})
async def panel(context, arguments):
    """Has a user interface."""
    return says("See the panel.")


@tool(since=MODERN, outputSchema={"type": "array", "items": {"type": "integer"}})
async def primes(context, arguments):
    """Returns an array."""
    return structured([2, 3, 5])


@tool(takes(key="string", text="string"), name="task_required", since="2025-11-25", task="required")
@tool(takes(key="string", text="string"), task="optional")
async def task_optional(context, arguments):
    """A task that elicits if given a text, and waits if given a key."""
    answers = await context.ask(answer=KINDS["elicitation"](arguments["text"])) if "text" in arguments else {}
    if "key" in arguments:
        await _latch(arguments["key"]).wait()
    return structured({"done": True, **answers})

"""`search`: `search_tools`, `call_tool` and `describe`, however large the fleet."""

import asyncio
import importlib
from collections.abc import Awaitable
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Raw

from gateway.config.schema import View
from gateway.protocol.calls import NULL, Call, Handler, Outcome
from gateway.protocol.jsonrpc import raw
from gateway.views import describe
from gateway.views.carrying import Arguments, Name, arguments_of, carry
from gateway.views.catalog import Tool, list_for, read
from gateway.views.naming import DESCRIBE
from gateway.views.results import answer, failure, listing

if TYPE_CHECKING:
    from gateway.views.ranking import Ranking

DEFAULT_LIMIT, MAX_LIMIT = 5, 50

_SEARCH_TOOLS = {
    "name": "search_tools",
    "description": "Finds tools for a task, best first, with their schemas. Run one with call_tool.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "query": {"type": "string", "description": "The task, in plain words."},
            "limit": {"type": "integer", "minimum": 1, "maximum": MAX_LIMIT, "default": DEFAULT_LIMIT},
        },
        "required": ["query"],
    },
    "annotations": {"readOnlyHint": True},
}
_CALL_TOOL = {
    "name": "call_tool",
    "description": "Runs a tool that search_tools found.",
    "inputSchema": {
        "type": "object",
        "properties": {"name": {"type": "string"}, "arguments": {"type": "object"}},
        "required": ["name"],
    },
}
_TOOLS = raw([_SEARCH_TOOLS, describe.TOOL, _CALL_TOOL])
_SHOWN = ("title", "description", "inputSchema", "annotations")


class _Query(Arguments):
    query: Annotated[str, Meta(max_length=2000)]
    limit: Annotated[float, Meta(ge=1)] | None = None  # some models write every number with a fraction


class _Carried(Arguments):
    name: Name
    arguments: Raw = NULL


def _hit(tool: Tool) -> dict[str, object]:
    fields = tool.fields
    return {"name": tool.name, "app": tool.app, "description": ""} | {k: fields[k] for k in _SHOWN if k in fields}


class Search:
    def __init__(self, inner: Handler) -> None:
        self._inner = inner
        self._ranking: Ranking | None = None

    async def list(self, call: Call, view: View) -> Outcome:
        listed = read((await self._inner(call)).fields)
        if view.embedding_model:  # a search is likely to follow
            (await self._ranker()).prepare(listed.catalog, view.embedding_model)
        return listing(listed, view.mode, _TOOLS)

    def call(self, call: Call, view: View) -> Awaitable[Outcome]:
        if call.name == _CALL_TOOL["name"]:
            return self._call_tool(call)
        if call.name == _SEARCH_TOOLS["name"]:
            return self._search(call, view)
        return describe.describe(self._inner, call) if call.name == DESCRIBE else self._inner(call)

    async def _call_tool(self, call: Call) -> Outcome:
        asked = arguments_of(call, _Carried)
        if isinstance(asked, str):
            return failure(f'{asked} It takes {{"name": ..., "arguments": {{...}}}}.')
        return await carry(self._inner, call, asked.name, asked.arguments)

    async def _search(self, call: Call, view: View) -> Outcome:
        asked = arguments_of(call, _Query)
        if isinstance(asked, str):
            return failure(f"{asked} It takes a query, and perhaps a limit.")
        listed, limit = await list_for(self._inner, call), int(min(asked.limit or DEFAULT_LIMIT, MAX_LIMIT))
        tools, by_meaning = await (await self._ranker()).best(listed.catalog, view.embedding_model, asked.query, limit)
        remarks = [] if tools else ["No tool matches. Try other words, or describe to list the apps."]
        if view.embedding_model and not by_meaning:
            remarks.append("The embedding model is not ready, so only the words of the query were matched.")
        return answer(listed, {"tools": [*map(_hit, tools)]}, *remarks)

    async def _ranker(self) -> "Ranking":
        if self._ranking is None:  # importing NumPy would stall the loop, and most doors never need it
            module = await asyncio.to_thread(importlib.import_module, "gateway.views.ranking")
            self._ranking = self._ranking or module.Ranking()
        return self._ranking

"""`grouped`: one tool for each app, which takes `{op, input}`, and `describe`."""

from collections.abc import Awaitable, Callable, Collection
from functools import lru_cache

from msgspec import Raw

from gateway.config.schema import View
from gateway.protocol.calls import NULL, TRUE, Call, Handler, Outcome
from gateway.protocol.jsonrpc import members, raw
from gateway.views import describe
from gateway.views.carrying import Arguments, Name, arguments_of, carry
from gateway.views.catalog import MAX_CATALOGS, Catalog, Tool, list_for, read
from gateway.views.naming import DESCRIBE, group_name
from gateway.views.results import failure, listing


class _Operation(Arguments):
    op: Name
    input: Raw = NULL


def _group(app: str, tools: list[Tool]) -> dict[str, object]:
    properties = {"op": {"type": "string", "enum": [tool.name for tool in tools]}, "input": {"type": "object"}}
    reads_only = all(members(tool.fields.get("annotations")).get("readOnlyHint") == TRUE for tool in tools)
    return {
        "name": group_name(app),
        "description": f"Runs a tool of {app}. Get an op's input schema from describe.",
        "inputSchema": {"type": "object", "properties": properties, "required": ["op"]},
        **({"annotations": {"readOnlyHint": True}} if reads_only else {}),
    }


@lru_cache(maxsize=MAX_CATALOGS)
def _groups(catalog: Catalog) -> Raw:
    return raw([*(_group(app, tools) for app, tools in catalog.apps.items() if tools), describe.TOOL])


class Grouped:
    def __init__(self, inner: Handler, apps: Callable[[], Collection[str]]) -> None:
        self._inner = inner
        self._apps = apps

    async def list(self, call: Call, view: View) -> Outcome:
        listed = read((await self._inner(call)).fields)
        return listing(listed, view.mode, _groups(listed.catalog))

    def call(self, call: Call, view: View) -> Awaitable[Outcome]:
        if call.name == DESCRIBE:
            return describe.describe(self._inner, call)
        app, asked = self._app_of(call.name), arguments_of(call, _Operation)
        if isinstance(asked, str):
            return self._inner(call) if app is None else self._correct(call, app, asked)
        # With no such app it goes on all the same, to end as it would for an app that the caller may not see.
        # No app's name has a slash.
        return carry(self._inner, call, asked.op, asked.input, app or f"/{call.name}")

    def _app_of(self, name: str) -> str | None:
        apps = self._apps()
        return name if name in apps else next((app for app in apps if group_name(app) == name), None)

    async def _correct(self, call: Call, app: str, problem: str) -> Outcome:
        listed = await list_for(self._inner, call)
        tools = listed.catalog.apps.get(app)
        if not tools:
            return await self._inner(call)
        ops = ", ".join(tool.name for tool in tools)
        return failure(f'{problem} It takes {{"op": ..., "input": {{...}}}}, where op is one of: {ops}.', listed)

"""`describe`: one tool in full, the tools of one app, or the apps."""

from gateway.protocol.calls import Call, Handler, Outcome
from gateway.views.carrying import Arguments, arguments_of
from gateway.views.catalog import list_for
from gateway.views.naming import DESCRIBE, group_name
from gateway.views.results import answer, failure

TOOL = {
    "name": DESCRIBE,
    "description": "With name, gives that tool's description and schema. With app, lists the app's tools. "
    "With neither, lists the apps.",
    "inputSchema": {"type": "object", "properties": {"name": {"type": "string"}, "app": {"type": "string"}}},
    "annotations": {"readOnlyHint": True},
}


class _Asked(Arguments):
    name: str | None = None
    app: str | None = None
    op: str | None = None  # what a grouped view calls a name


async def describe(inner: Handler, call: Call) -> Outcome:
    asked = arguments_of(call, _Asked)
    if isinstance(asked, str):
        return failure(f"{asked} It takes a name or an app.")
    listed, name = await list_for(inner, call), asked.name or asked.op
    catalog = listed.catalog
    if not name and not asked.app:
        return answer(listed, {"apps": [{"app": app, "tools": len(tools)} for app, tools in catalog.apps.items()]})
    if name and (tool := catalog.tools.get(name)):
        if asked.app and asked.app not in (tool.app, group_name(tool.app)):
            return failure(f"{name} is a tool of {tool.app}, not of {asked.app[:200]}.", listed)
        return answer(listed, {**tool.fields, "app": tool.app})
    if not (name and asked.app):
        for app, tools in catalog.apps.items():
            if (name or asked.app) in (app, group_name(app)):
                summaries = [{"name": tool.name, "description": tool.summary} for tool in tools]
                return answer(listed, {"app": app, "tools": summaries})
    return failure(f"Unknown {'tool' if name else 'app'}: {(name or asked.app or '')[:200]}.", listed)

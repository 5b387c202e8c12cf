"""Holds what a door sent against the official schema of the client's revision."""

import json
from functools import cache

from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for

from tests.door import MODERN
from tests.outside import tools

RESULTS = {
    "initialize": "InitializeResult",
    "server/discover": "DiscoverResult",
    "subscriptions/listen": "SubscriptionsListenResult",
    "tools/list": "ListToolsResult",
    "tools/call": "CallToolResult",
    "prompts/list": "ListPromptsResult",
    "prompts/get": "GetPromptResult",
    "resources/list": "ListResourcesResult",
    "resources/templates/list": "ListResourceTemplatesResult",
    "resources/read": "ReadResourceResult",
    "completion/complete": "CompleteResult",
}
LEGACY_TASK_RESULTS = {
    "tasks/get": "GetTaskResult",
    "tasks/cancel": "CancelTaskResult",
    "tasks/result": "CallToolResult",
}


@cache
def _validator(revision, name):
    schema = tools.schema(max(revision, "2025-03-26"))  # the conformance suite has none for 2024-11-05
    section = "$defs" if "$defs" in schema else "definitions"
    return validator_for(schema)({section: schema[section], "$ref": f"#/{section}/{name}"})


def _result_name(revision, request, result):
    if revision == MODERN:
        # The schema of the tasks extension is not part of the revision's.
        named = {"input_required": "InputRequiredResult", "task": "Result"}
        return named.get(result.get("resultType")) or RESULTS.get(request["method"], "Result")
    if "task" in request.get("params", {}):
        return "CreateTaskResult"
    return (RESULTS | LEGACY_TASK_RESULTS).get(request["method"], "EmptyResult")


def _parts(revision, message, request):
    """Each (value, the definition that it must fit)."""
    if isinstance(message, list):
        requests = {each.get("id"): each for each in request}
        return [part for each in message for part in _parts(revision, each, requests[each["id"]])]
    if "error" in message and message.get("id") is None and revision < "2025-11-25":
        return [(message | {"id": 0}, "JSONRPCError")]  # these schemas have no way to refuse an unread request
    parts = [(message, "JSONRPCMessage")]
    if "result" in message:
        parts.append((message["result"], _result_name(revision, request, message["result"])))
    elif "method" in message and message["method"] != "notifications/tasks":
        parts.append((message, "ServerRequest" if "id" in message else "ServerNotification"))
    return parts


def violations(revision, transcript):
    found = []
    for message, request in transcript:
        for value, name in _parts(revision, message, request):
            if error := best_match(_validator(revision, name).iter_errors(value)):
                found.append(f"{name} at {error.json_path}: {error.message[:300]}")
        if revision == "2024-11-05" and '"type": "audio"' in json.dumps(message):
            found.append("2024-11-05 has no audio")
    return found

"""What the bench apps serve. The harness builds the same values to check replies against."""

import functools

REVISION = "2026-07-28"
LEGACY_REVISION = "2025-11-25"
RESOURCE = "records://northern-office"
VERBS = ("search", "read", "create", "update", "archive", "restore", "export", "compare", "assign", "summarise")


def tool_names(app):
    return [f"{app}_{verb}_records" for verb in VERBS]


def tools(app):
    """Ten tools of about 860 bytes each. No two in the fleet have the same bytes."""
    return [_tool(app, verb, name) for verb, name in zip(VERBS, tool_names(app), strict=True)]


def _tool(app, verb, name):
    return {
        "name": name,
        "title": f"{verb.title()} records",
        "description": (
            f"Use this to {verb} the records that {app} keeps for the caller's organisation. Records are matched by "
            "a free-text query and can be narrowed by state and by label. The newest come first. A query that "
            "matches nothing gives an empty result. Ask for a small size first, and for more only if it is needed."
        ),
        "inputSchema": {
            "type": "object",
            "properties": {
                "query": {"type": "string", "description": f"Words to look for in the records of {app}."},
                "size": {"type": "integer", "minimum": 1, "description": "How many bytes of text to return."},
                "state": {"type": "string", "enum": ["open", "closed", "any"], "description": "Which records count."},
                "labels": {"type": "array", "items": {"type": "string"}, "description": "All must be present."},
            },
            "required": ["query"],
        },
        "annotations": {"readOnlyHint": verb in ("search", "read"), "openWorldHint": False},
    }


@functools.cache
def result_text(size):
    sentence = "The record was found in the archive and nothing in it has changed since the last review. "
    return (sentence * (size // len(sentence) + 1))[:size]

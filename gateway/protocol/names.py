"""The protocol's vocabulary: revisions, methods and `_meta` keys."""

from typing import NamedTuple

from gateway import __version__

MODERN = "2026-07-28"
LEGACY = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
DOOR_INFO = {"name": "fleetdoor", "version": __version__}

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
CLIENT_INFO_KEY = "io.modelcontextprotocol/clientInfo"
SERVER_INFO_KEY = "io.modelcontextprotocol/serverInfo"
LOG_LEVEL_KEY = "io.modelcontextprotocol/logLevel"
SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"
RELATED_TASK_KEY = "io.modelcontextprotocol/related-task"
PROGRESS_KEY = "progressToken"
TASKS_EXTENSION = "io.modelcontextprotocol/tasks"
UI_EXTENSION = "io.modelcontextprotocol/ui"

UNAVAILABLE_KEY = "hanzo.ai/unavailable"
ANSWERED_KEY = "fleetdoor/answered"
WITHHELD_KEY = "fleetdoor/withheld"
MAY_HAVE_RUN_KEY = "fleetdoor/mayHaveRun"
MODE_KEY = "fleetdoor/mode"
GATE_KEY = "fleetdoor/gate"
VIA_KEY = "fleetdoor/via"

DISCOVER = "server/discover"
LISTEN = "subscriptions/listen"
CALL_TOOL = "tools/call"
GET_PROMPT = "prompts/get"
READ_RESOURCE = "resources/read"
COMPLETE = "completion/complete"
ROUTE = "route"  # not MCP: the admission of a request to another HTTP route

ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
CANCELLED = "notifications/cancelled"
LOG = "notifications/message"
PROGRESS = "notifications/progress"
RESOURCE_UPDATED = "notifications/resources/updated"
TASK_UPDATED = "notifications/tasks"


class Kind(NamedTuple):
    """One of the four things that apps list."""

    noun: str
    method: str
    field: str
    key: str
    capability: str

    @property
    def changed(self) -> str:
        return f"notifications/{self.capability}/list_changed"


TOOLS = Kind("tool", "tools/list", "tools", "name", "tools")
PROMPTS = Kind("prompt", "prompts/list", "prompts", "name", "prompts")
RESOURCES = Kind("resource", "resources/list", "resources", "uri", "resources")
TEMPLATES = Kind("resource template", "resources/templates/list", "resourceTemplates", "uriTemplate", "resources")
LISTS = {kind.method: kind for kind in (TOOLS, PROMPTS, RESOURCES, TEMPLATES)}

# Each list-changed notification, and the `subscriptions/listen` flag that asks for it.
CHANGE_FLAGS = {kind.changed: f"{kind.capability}ListChanged" for kind in LISTS.values()}

TASK_METHODS = ("tasks/get", "tasks/update", "tasks/cancel", "tasks/result")

# The parameter that says what a request is about. `Mcp-Name` mirrors it.
NAMED_BY = {CALL_TOOL: "name", GET_PROMPT: "name", READ_RESOURCE: "uri"} | dict.fromkeys(TASK_METHODS, "taskId")

# Only these may end in a request for input.
ASKING_METHODS = frozenset({CALL_TOOL, GET_PROMPT, READ_RESOURCE, "tasks/result"})

# What an app may ask of a client, and the capability that allows it.
QUESTIONS = {"elicitation/create": "elicitation", "sampling/createMessage": "sampling", "roots/list": "roots"}

LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")

# The key of a legacy app's question in `inputRequests`. Only such an app can be told that its question failed.
PARKED_QUESTION = "fleetdoor-question"

# The `requestState` of a call that waits for `confirm`. Its app has not seen it yet.
AWAITING_APPROVAL = "fleetdoor-confirm-asked"

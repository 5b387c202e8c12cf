"""The vocabulary that eras and transports share."""

import json
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field

MODERN = "2026-07-28"
LEGACY = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")

RESERVED = "io.modelcontextprotocol/"
VERSION = RESERVED + "protocolVersion"
CAPABILITIES = RESERVED + "clientCapabilities"
CLIENT_INFO = RESERVED + "clientInfo"
LOG_LEVEL = RESERVED + "logLevel"
MODERN_KEYS = {VERSION, CAPABILITIES, CLIENT_INFO, LOG_LEVEL}

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
NO_METHOD = -32601
INVALID_PARAMS = -32602
INTERNAL = -32603

MAX_MESSAGE = 64 * 2**20
MAX_ROWS = 20_000


class Failure(Exception):
    """A JSON-RPC error, with the status that it has over HTTP."""

    def __init__(self, code, message, data=None, status=200):
        super().__init__(message)
        self.error = {"code": code, "message": message} | ({} if data is None else {"data": data})
        self.status = status

    @classmethod
    def of(cls, error):
        if isinstance(error, cls):
            return error
        traceback.print_exception(error)
        return cls(INTERNAL, repr(error))

    def reply(self, request_id=None):
        return {"jsonrpc": "2.0", "id": request_id, "error": self.error}


@dataclass
class Exchange:
    """One incoming message, and the way back for whatever precedes its reply."""

    message: dict
    send: Callable[[dict], None]
    headers: dict | None = None  # None where the transport has none to check
    method: str | None = field(init=False)
    params: dict = field(init=False)
    meta: dict = field(init=False)

    def __post_init__(self):
        self.method = self.message.get("method")
        self.params = self.message.get("params", {})
        self.meta = self.params.get("_meta", {})

    @property
    def is_request(self):
        return self.method is not None and "id" in self.message

    @property
    def looks_modern(self):
        return self.method == "server/discover" or not MODERN_KEYS.isdisjoint(self.meta)

    async def settle(self, work):
        """The HTTP status and the reply for what `work` returns or raises."""
        try:
            return 200, {"jsonrpc": "2.0", "id": self.message["id"], "result": await work(self)}
        except Exception as error:
            failure = Failure.of(error)
            return failure.status, failure.reply(self.message["id"])


def decode(data):
    try:
        message = json.loads(data.decode())
    except ValueError as error:
        raise Failure(PARSE_ERROR, f"Not JSON: {error}", status=400) from None
    if not _well_formed(message):
        raise Failure(INVALID_REQUEST, "Not a single JSON-RPC 2.0 message", status=400)
    return message


def _well_formed(message):
    if not isinstance(message, dict) or message.get("jsonrpc") != "2.0" or type(message.get("id", 0)) not in (int, str):
        return False
    if "method" not in message:
        return "id" in message and ("result" in message) != ("error" in message)
    params = message.get("params", {})
    return isinstance(message["method"], str) and isinstance(params, dict) and isinstance(params.get("_meta", {}), dict)


def encode(message):
    return json.dumps(message, separators=(",", ":")).encode()


def notification(method, params=None):
    return {"jsonrpc": "2.0", "method": method} | ({"params": params} if params else {})


def remember(table, key, default):
    """`setdefault` for a table that forgets its oldest row when full."""
    if key not in table and len(table) >= MAX_ROWS:
        del table[next(iter(table))]
    return table.setdefault(key, default)

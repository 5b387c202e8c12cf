"""Errors, and the one table that gives each its JSON-RPC code and HTTP status."""

from enum import Enum, StrEnum
from typing import Self

from gateway.protocol.names import MAY_HAVE_RUN_KEY, UNAVAILABLE_KEY
from gateway.protocol.reports import Absent


class Code(Enum):
    """(JSON-RPC code, HTTP status, label). The door's own codes lie outside -32768..-32000."""

    PARSE = (-32700, 400, "parse")
    INVALID_REQUEST = (-32600, 400, "invalid_request")
    NO_METHOD = (-32601, 404, "no_method")
    MALFORMED = (-32602, 400, "malformed")
    INVALID_PARAMS = (-32602, 200, "invalid_params")
    NO_RESOURCE = (-32602, 200, "no_resource")
    INTERNAL = (-32603, 200, "internal")
    HEADER_MISMATCH = (-32020, 400, "header_mismatch")
    MISSING_CAPABILITY = (-32021, 400, "missing_capability")
    UNSUPPORTED_VERSION = (-32022, 400, "unsupported_version")
    UNAVAILABLE = (-31000, 200, "unavailable")
    REFUSED = (-31001, 200, "refused")
    UNAUTHENTICATED = (-31401, 401, "unauthenticated")
    FORBIDDEN = (-31403, 403, "forbidden")
    NOT_FOUND = (-31404, 404, "not_found")
    WRONG_VERB = (-31405, 405, "wrong_verb")
    TOO_LARGE = (-31413, 413, "too_large")
    RATE_LIMITED = (-31429, 429, "rate_limited")
    OUT_OF_SERVICE = (-31503, 503, "out_of_service")
    LOOP = (-31508, 508, "loop")


class Reason(StrEnum):
    """Why an app did not answer: the `reason` in `hanzo.ai/unavailable`."""

    STARTING = "starting"
    EXITED = "exited"
    UNREACHABLE = "unreachable"
    TIMEOUT = "timeout"
    UNAUTHORIZED = "unauthorized"
    REFUSED = "refused"
    ERROR = "error"
    GARBAGE = "garbage"
    OVERLOADED = "overloaded"
    MISCONFIGURED = "misconfigured"


class Fault(Exception):
    """A request ended in an error."""

    app_status = 0  # the HTTP status that an app gave, if this is its doing
    judged = False  # whether a link has already found that this is a failure, and not an empty list

    def __init__(
        self, kind: Code, message: str, data: object = None, headers: tuple[tuple[bytes, bytes], ...] = ()
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.code: int = kind.value[0]
        self.status: int = kind.value[1]
        self.message = message
        self.data = data
        self.headers = headers

    def caught(self) -> Self:
        """For whoever keeps or ends it: its traceback would keep the request's body in a reference cycle."""
        self.__context__ = None
        return self.with_traceback(None)


_BY_CODE = {
    kind.value[0]: kind
    for kind in (Code.NO_METHOD, Code.HEADER_MISMATCH, Code.MISSING_CAPABILITY, Code.UNSUPPORTED_VERSION)
}


class AppError(Fault):
    """An app's own JSON-RPC error, to be relayed."""

    def __init__(self, code: int, message: str, data: object = None, app_status: int = 0) -> None:
        super().__init__(_BY_CODE.get(code, Code.INTERNAL), message, data)
        self.code = code
        self.app_status = app_status


class Outage(Fault):
    """An app did not answer. `delivered` says whether it may have received the request all the same."""

    def __init__(self, reason: Reason, message: str, *, delivered: bool = False, app_status: int = 0) -> None:
        super().__init__(Code.UNAVAILABLE, message)
        self.reason = reason
        self.delivered = delivered
        self.app_status = app_status

    def entry(self, app: str) -> Absent:
        return Absent(app, self.message, self.reason.value)

    def told(self, app: str, noun: str) -> tuple[str, dict[str, object]]:
        """What the caller of a "call" or "request" hears, in words and as data."""
        verdict = f"The {noun} may have run." if self.delivered else f"The {noun} did not run."
        data = {UNAVAILABLE_KEY: [self.entry(app)], MAY_HAVE_RUN_KEY: self.delivered}
        return f"The app {app} is unavailable: {self.message}. {verdict}", data


class Unknown(Fault):
    """No app listed this name for this caller."""


class Refusal(Fault):
    """A guard said no. `app` is for the audit log alone, where the caller must not learn it."""

    def __init__(self, kind: Code, message: str, data: object = None, app: str = "") -> None:
        super().__init__(kind, message, data)
        self.app = app

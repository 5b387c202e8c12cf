"""The values that pass between stages."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Protocol

from msgspec import Raw, Struct

from gateway.protocol.faults import Outage

if TYPE_CHECKING:
    from asyncio import Event, Future

Fields = dict[str, Raw]
"""A JSON object whose members are left unparsed. A member written twice has become one."""

Notify = Callable[[str, Fields], None]

NO_CAPABILITIES = Raw(b"{}")


class Caller(Struct, frozen=True, cache_hash=True):
    """Who is asking. It comes from credentials, never from `clientInfo`."""

    id: str
    roles: tuple[str, ...] = ()
    org: str = ""
    trusted: bool = False


NOBODY = Caller("")
"""The door itself, probing or watching an app."""

APP_PREFIX = "app:"  # of the id under which an app calls for itself
LOCAL_ADMIN = Caller("local", ("admin",), trusted=True)


class Credential(Struct, frozen=True):
    """How a caller proved who it is, and for how long that holds."""

    key: str = ""  # the hash of the key behind it, if there is one
    expires: float = float("inf")  # on the wall clock
    token: str = ""  # an OIDC token, which goes to its issuer alone, in an exchange
    depth: int = 0  # how many apps that act for the caller stand between the caller and this request


TRUSTED_CHANNEL = Credential()
"""The admin socket, stdin, or a door without authentication."""


class Mirror(Struct, frozen=True):
    """An argument that a tool wants repeated in an `Mcp-Param-*` header."""

    header: bytes
    path: tuple[str, ...]


class Route(Struct, frozen=True, eq=False):
    """Where a listed name goes."""

    app: str
    name: str
    own_name: str
    is_tool: bool = False
    mirrors: tuple[Mirror, ...] = ()
    needs_task: bool = False
    ui: str = ""
    tool: str = ""  # of a task, whose id is the `own_name`: the app's own name for the tool that made it
    node: str = ""  # of a task: the replica or worker that saw it made


class Scope:
    """The part of the fleet that a call may use. This one is all of it."""

    whole = True
    edition = object()  # another one once the rules have changed

    def uses(self, app: str) -> bool:
        return True

    def shows(self, route: Route) -> bool:
        return True

    def allows(self, route: Route) -> bool:
        """As `shows`, for everyone but the gate, which sees all and calls nothing."""
        return True

    def confirms(self, route: Route) -> bool:
        return False


EVERYTHING = Scope()


class Parking(Struct):
    """Between whoever puts a legacy app's question to a client, and the link at which the call waits meanwhile."""

    # The link sets these.
    ended: "Future[None] | None" = None  # done if the app stops waiting
    abandon: Callable[[], None] | None = None
    progress: Callable[[Fields], None] | None = None  # takes the client's progress on the question


class Call(Struct):
    """One request, with no JSON-RPC id, session, transport or era."""

    method: str
    caller: Caller
    params: Fields = {}  # without `_meta`
    meta: Fields = {}  # the caller's own keys
    name: str = ""  # the parameter that `NAMED_BY` names, decoded
    view: str = ""
    headers: dict[bytes, bytes] = {}
    via: tuple[str, ...] = ()  # the doors that it has passed
    credential: Credential = TRUSTED_CHANNEL
    capabilities: Raw = NO_CAPABILITIES
    mirrored: bool = False  # whether the client had to send `Mcp-Param-*` headers
    notify: Notify | None = None
    wants_progress: bool = False
    log_level: str | None = None  # None: no logs. Empty: whatever the app sends by default.
    patient: bool = False  # wait the full deadline even for an app that is known to hang
    scope: Scope = EVERYTHING  # set by the policy
    route: Route | None = None  # set by the federation
    authorization: bytes = b""  # header lines that vouch for this call toward its app, set by the link
    delivered: bool = False  # set by the link
    app: str = ""  # when set, the name must be this app's
    trace: bytes = b""  # header lines that continue its trace, set by the tracing
    parking: Parking | None = None


class Outcome(Struct, gc=False):
    """A result, as the members of its JSON object."""

    fields: Fields
    outage: Outage | None = None  # when the door wrote the result, to report this

    @property
    def needs_input(self) -> bool:
        return self.fields.get("resultType") == INPUT_REQUIRED

    @property
    def is_error(self) -> bool:
        return self.fields.get("isError") == TRUE


NULL = Raw(b"null")
TRUE = Raw(b"true")
COMPLETE_TYPE = Raw(b'"complete"')
INPUT_REQUIRED = Raw(b'"input_required"')

Handler = Callable[[Call], Awaitable[Outcome]]


class Change(Struct, frozen=True):
    """An app's list is no longer what it was."""

    app: str
    notification: str
    caller: Caller | None = None  # None: for everyone
    via: tuple[str, ...] = ()


class App(Protocol):
    """What the federation needs of an app, beside its handler."""

    name: str
    prefix: str

    def instructions_for(self, call: Call) -> str: ...

    def watch(self) -> "Event":
        """Starts to report the app's changes. The event is set when the watch is in place, or cannot be."""

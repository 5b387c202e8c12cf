"""The arguments of the door's own tools, and the call that one of them carries."""

from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct
from msgspec.structs import replace

from gateway.protocol.calls import NULL, Call, Handler, Outcome
from gateway.protocol.faults import Refusal, Unknown
from gateway.protocol.jsonrpc import raw
from gateway.views.results import failure

Name = Annotated[str, Meta(min_length=1, max_length=8192)]
_EMPTY = Raw(b"{}")


class Arguments(Struct, forbid_unknown_fields=True):
    """A stray member is refused: it is most likely an argument that was meant for the real tool."""


A = TypeVar("A", bound=Arguments)


def arguments_of(call: Call, kind: type[A]) -> A | str:
    """The arguments, or what is wrong with them."""
    given = call.params.get("arguments", NULL)
    try:
        return msgspec.json.decode(_EMPTY if given == NULL else given, type=kind)
    except msgspec.DecodeError as error:
        return f"The arguments of {call.name} are wrong: {str(error)[:200]}."


async def carry(inner: Handler, call: Call, name: str, arguments: Raw, app: str = "") -> Outcome:
    """Makes the real call. All else stays as it is: `_meta`, the stream, a task, and the answers to a question."""
    if arguments == NULL:
        arguments = _EMPTY
    elif memoryview(arguments)[0] != ord("{"):
        return failure(f"The arguments for {name[:200]} must be a JSON object. The call did not run.")
    params = call.params | {"name": raw(name), "arguments": arguments}
    try:
        # The client was not shown the real schema, so it owes no `Mcp-Param-*` headers.
        return await inner(replace(call, name=name, params=params, app=app, mirrored=False))
    except (Unknown, Refusal) as fault:
        is_unknown = isinstance(fault, Unknown) or fault.app  # a hidden tool must look like one that does not exist
        if not is_unknown or "task" in params:
            raise
        return failure(f"{fault.message}. Use describe to see what there is.")

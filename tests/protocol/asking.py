"""Moves with which a legacy puppet asks, and what a modern client does with a ticket."""

import json

from tests.door import eventually
from tests.puppet import text

FORM = {"type": "object", "properties": {"answer": {"type": "string"}}}


def elicitation(words):
    return {"method": "elicitation/create", "params": {"message": words, "requestedSchema": FORM}}


def say(request, *messages):
    """Sends these in one write, on the request's stream or the process's stdout."""
    lines = [json.dumps({"jsonrpc": "2.0"} | message).encode() for message in messages]
    connection = request.connection
    if not hasattr(connection, "chunk"):
        connection.write(b"".join(line + b"\n" for line in lines))
        return
    if not vars(request).get("streaming"):
        request.streaming = True
        request.stream([], end=False)
    connection.chunk(b"".join(b"data: %b\n\n" % line for line in lines))


def finish(request, *before, result=None):
    say(request, *before, {"id": request.id, "result": result or text("done")})
    if hasattr(request.connection, "end"):
        request.connection.end()


def asks(request):
    """Asks under the id "q", and leaves the call open."""
    say(request, {"id": "q"} | elicitation("Well?"))


def nth(app, method, number=1):
    return eventually(lambda: app.received(method)[number - 1 :])[0]


def pause(agent, name, arguments=None):
    """Calls a tool that asks. Returns the `input_required` result, and the params of a retry that answers it."""
    params = {"name": name, "arguments": arguments or {}}
    result = agent.start("tools/call", params).reply()["result"]
    assert result["resultType"] == "input_required", result
    return result, params | {"requestState": result["requestState"], "inputResponses": agent.answers_to(result)}

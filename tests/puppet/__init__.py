"""An MCP app that lives in the test's own process, records what it gets, and does what the test says.

    def test_an_app_that_refuses_is_named(puppet, door_for):
        app = puppet("search", "fetch", transport="zap")
        door = door_for({"web": app.config})
        app.on["tools/list"] = moves.status(503)
        assert door.list()["_meta"][UNAVAILABLE][0]["app"] == "web"
        assert app.received("tools/list")[0].headers["x-user-id"] == "local"

A move is a function of a `Request`. It returns a result (a dict, or bytes to splice in), or acts on the request and
returns None. `app.behave(request)` is the well-behaved move. Each connection has a thread, so a move may block.

With `transport="stdio"` or `launched=True` the door starts a small real process, which relays to the puppet. Moves work
as ever, and `app.processes` are the launches so far. Over TLS the door needs `env=app.trust`.

A folder's conftest.py gets the fixtures with `from tests.puppet.fixtures import *`.
"""

from tests.puppet import moves
from tests.puppet.app import Puppet, text, tool

__all__ = ["Puppet", "moves", "text", "tool"]

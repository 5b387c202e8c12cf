"""Plain HTTP requests under an app's `http_prefix`.

The front has checked the network and the credential, and left the `Visitor` at `scope[doors.front.VISITOR]`. A `Fault`
that is raised before the response starts is sent by the front, with its status. Limits, policy and audit come from
running the request as a call: `await gateway.guarded(handler)(call)`, where `call` is
`asking.call_by(visitor, "http/GET", path)` with `call.route = Route(app, prefix, prefix)`. The record is committed
when the handler returns, so it should return at the response's head, and the body be relayed after that. Within the
handler `call.scope.uses(app)` says whether the caller's roles reach the app. Links are in `gateway.links`, and
`link.authorized(ask, call)` adds an app's OAuth token.
"""

from gateway.app import Gateway
from gateway.doors.replies import Receive, Scope, Send


async def serve(gateway: Gateway, scope: Scope, receive: Receive, send: Send) -> bool:
    """False when the path is under no app's prefix."""
    return False

"""How a view presents its tools. It stands before the guards, so that they see the real tool's name."""

from collections.abc import Callable, Mapping

from gateway.config.schema import View
from gateway.protocol.calls import Handler


def presented(inner: Handler, views: Callable[[], Mapping[str, View]]) -> Handler:
    return inner

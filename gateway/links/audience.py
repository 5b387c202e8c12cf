"""Whose message is it, when nothing on the wire says?"""

from gateway.links.channel import Exchange
from gateway.protocol.calls import Caller
from gateway.protocol.names import ASKING_METHODS


class Audience:
    """The calls in flight on one stream.

    A message that names no request can be from any call that the stream ever carried. So it is given to a call only
    if one caller made them all, and one is in flight. When the door has a single client, any of them will do.
    """

    def __init__(self, single_client: bool) -> None:
        self._single_client = single_client
        self._caller: Caller | None = None
        self._mixed = False
        self.calls: dict[Exchange, None] = {}
        self.abandoned = self.forgotten = 0  # calls that were given up, and how many of those the app knows about

    @property
    def may_hear_of_abandoned(self) -> bool:
        return self.abandoned > self.forgotten and not self._single_client

    def join(self, exchange: Exchange) -> None:
        self.calls[exchange] = None
        if exchange.call.caller is not self._caller:
            self._mixed |= self._caller not in (None, exchange.call.caller)
            self._caller = exchange.call.caller

    def pick(self, *, to_ask: bool = False) -> Exchange | None:
        calls = [
            each for each in self.calls if not (to_ask and (each.settled or each.call.method not in ASKING_METHODS))
        ]
        if self._mixed or not calls or (len(calls) > 1 and not self._single_client):
            return None
        if to_ask and self.may_hear_of_abandoned:
            return None
        return calls[-1]

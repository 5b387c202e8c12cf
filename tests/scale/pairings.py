"""The pairings that run over several processes. FLEETDOOR_ALL_PAIRINGS=1 runs every one that has an HTTP door."""

import os

from tests.door import MODERN
from tests.protocol.agent import LEGACY
from tests.protocol.pairings import PAIRINGS


def chosen(*transports):
    """Each era of client with each era of app, on these transports."""
    over_http = [each for each in PAIRINGS if each.door == "http"]
    if os.environ.get("FLEETDOOR_ALL_PAIRINGS"):
        return over_http
    return [each for each in over_http if {each.client, each.app} <= {MODERN, LEGACY} and each.transport in transports]

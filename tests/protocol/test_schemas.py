"""The scenarios again, as `outside` tests: in such a run the `agent` fixture checks each message's schema."""

import pytest

from tests.door import MODERN
from tests.protocol.agent import LEGACY
from tests.protocol.schemas import violations
from tests.protocol.test_scenarios import *  # noqa: F403

pytestmark = pytest.mark.outside

CALL = {"id": 1, "method": "tools/call", "params": {}}
AUDIO = {"type": "audio", "data": "", "mimeType": "audio/wav"}
LINK = {"type": "resource_link", "uri": "a://b", "name": "b"}


@pytest.mark.parametrize(
    ("message", "fits", "breaks"),
    [
        ({"id": 1, "result": {"content": []}}, LEGACY, MODERN),
        ({"id": 1, "result": {"content": [], "structuredContent": [], "resultType": "complete"}}, MODERN, LEGACY),
        ({"id": 1, "result": {"content": [LINK]}}, "2025-06-18", "2025-03-26"),
        ({"id": 1, "result": {"content": [AUDIO]}}, "2025-03-26", "2024-11-05"),
        ({"method": "notifications/elicitation/complete", "params": {"elicitationId": "1"}}, LEGACY, MODERN),
    ],
)
def test_a_message_of_another_revision_is_a_violation(message, fits, breaks):
    transcript = [({"jsonrpc": "2.0"} | message, CALL)]
    assert violations(fits, transcript) == []
    assert violations(breaks, transcript) != []

"""What the audit log records. Never arguments, results or keys."""

from enum import StrEnum
from time import time_ns
from typing import Protocol


class Category(StrEnum):
    AGENT_LIFECYCLE = "agent_lifecycle"
    MODEL_INTERACTION = "model_interaction"
    TOOL_INVOCATION = "tool_invocation"
    DATA_ACCESS = "data_access"
    TRUST_ENFORCEMENT = "trust_enforcement"
    SYSTEM_EVENT = "system_event"
    PACKAGE_LIFECYCLE = "package_lifecycle"
    PII = "pii"
    ROUTING = "routing"


DOOR = "fleetdoor"
STRANGER = "anonymous"
MAX_TARGET = 300

Event = tuple[int, str, str, str, str, str, int, int]
"""Time, actor, category, action, target, outcome, duration and count. Times are in microseconds."""


def event(
    actor: str, category: str, action: str, target: str, outcome: str = "ok", seconds: float = 0, count: int = 1
) -> Event:
    target = target[:MAX_TARGET].replace("\0", "\ufffd")  # PostgreSQL stores no NUL
    return time_ns() // 1000, actor, str(category), action, target, outcome, int(seconds * 1e6), count


class Recorder(Protocol):
    def note(self, event: Event) -> None:
        """Writes the event with the next group."""

    def tally(self, actor: str, action: str, target: str, outcome: str) -> None:
        """For refusals that anyone can cause at will: they are counted by the minute."""

"""The sessions of legacy HTTP clients: each bound to its caller, with an idle life, and a cap on their number."""

import asyncio
import secrets
from time import monotonic

from gateway.doors.legacy import Conversation
from gateway.protocol.calls import Caller
from gateway.protocol.faults import Code, Fault


class Sessions:
    def __init__(self, limit: int, idle_life: float) -> None:
        self._limit = limit
        self._idle_life = idle_life
        self._by_caller: dict[Caller, dict[bytes, Conversation]] = {}
        self._count = 0

    def add(self, caller: Caller, conversation: Conversation) -> bytes:
        if self._count >= self._limit:  # whoever holds the most makes room, so one caller cannot push others out
            holder, held = max(self._by_caller.items(), key=lambda pair: len(pair[1]))
            self.end(holder, min(held, key=lambda key: (bool(held[key].running), held[key].used)))
        session_id = secrets.token_urlsafe(24).encode()
        self._by_caller.setdefault(caller, {})[session_id] = conversation
        self._count += 1
        return session_id

    def find(self, caller: Caller, session_id: bytes) -> Conversation:
        try:
            conversation = self._by_caller[caller][session_id]
        except KeyError:
            raise Fault(Code.NOT_FOUND, "Session not found: send initialize again") from None
        if not conversation.running and conversation.used < monotonic() - self._idle_life:
            self.end(caller, session_id)
            return self.find(caller, session_id)
        return conversation

    def end(self, caller: Caller, session_id: bytes) -> None:
        held = self._by_caller[caller]
        held.pop(session_id).close()
        self._count -= 1
        if not held:
            del self._by_caller[caller]

    async def expire(self) -> None:
        while True:
            await asyncio.sleep(min(self._idle_life, 60))
            stale = monotonic() - self._idle_life
            for caller, held in list(self._by_caller.items()):
                for key in [key for key, session in held.items() if not session.running and session.used < stale]:
                    self.end(caller, key)

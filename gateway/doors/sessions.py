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

    async def open(self, caller: Caller, conversation: Conversation) -> bytes:
        session_id = secrets.token_urlsafe(24).encode()
        self.add(caller, session_id, conversation)
        return session_id

    async def recover(self, caller: Caller, session_id: bytes) -> Conversation:
        """For a session that is not `known`."""
        raise Fault(Code.NOT_FOUND, "Session not found: send initialize again")

    async def end(self, caller: Caller, session_id: bytes) -> None:
        self.drop(caller, session_id)

    def add(self, caller: Caller, session_id: bytes, conversation: Conversation) -> None:
        if self._count >= self._limit:  # whoever holds the most makes room, so one caller cannot push others out
            holder, held = max(self._by_caller.items(), key=lambda pair: len(pair[1]))
            self.drop(holder, min(held, key=lambda key: (bool(held[key].running), held[key].used)))
        self._by_caller.setdefault(caller, {})[session_id] = conversation
        self._count += 1

    def known(self, caller: Caller, session_id: bytes) -> Conversation | None:
        try:
            conversation = self._by_caller[caller][session_id]
        except KeyError:
            return None
        if not conversation.running and conversation.used < monotonic() - self._idle_life:
            self.drop(caller, session_id)
            return None
        return conversation

    def drop(self, caller: Caller, session_id: bytes) -> None:
        held = self._by_caller.get(caller, {})
        if session_id in held:
            held.pop(session_id).close()
            self._count -= 1
            if not held:
                del self._by_caller[caller]

    def stop_asking(self) -> None:
        for held in self._by_caller.values():
            for conversation in held.values():
                conversation.questions.give_up("the door is stopping, and its question was not answered")

    async def expire(self) -> None:
        while True:
            await asyncio.sleep(min(self._idle_life, 60))
            for caller, held in list(self._by_caller.items()):
                for session_id in list(held):
                    self.known(caller, session_id)

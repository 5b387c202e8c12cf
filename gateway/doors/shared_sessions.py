"""Legacy sessions that work on whichever worker or replica a request reaches.

Each node holds a copy. A change is sent to all, and the client is answered once they have it. A node that lacks a
session asks the others. The id is sealed and holds the handshake, so that calls go on while the bus is down.
"""

import secrets
from collections.abc import Callable
from functools import partial

import msgspec
from msgspec import Raw, Struct

from gateway.doors.legacy import Conversation, Edit
from gateway.doors.sessions import Sessions
from gateway.protocol import jsonrpc
from gateway.protocol.calls import Caller
from gateway.protocol.jsonrpc import Message
from gateway.protocol.seal import Seal
from gateway.runtime.bus import Bus, Note
from gateway.runtime.recent import Recent

_TOPIC = "session"
_LONGEST_CAPABILITIES = 1000  # that an id carries: it must fit in a header
_YES = b"\1"


class _State(Struct, array_like=True):
    version: str
    capabilities: str
    log_level: str | None = ""
    uris: list[str] = []


class _News(Struct, array_like=True):
    caller: Caller
    session_id: bytes
    what: str
    value: bytes = b""


class SharedSessions(Sessions):
    def __init__(self, limit: int, idle_life: float, bus: Bus, seal: Seal, new: Callable[[], Conversation]) -> None:
        super().__init__(limit, idle_life)
        self._bus = bus
        self._seal = seal
        self._new = new
        self._ended: Recent[bytes, bool] = Recent(limit)
        bus.serve(_TOPIC, self._take)

    async def open(self, caller: Caller, conversation: Conversation) -> bytes:
        state = _state_of(conversation)
        carried = state.capabilities if len(state.capabilities) <= _LONGEST_CAPABILITIES else "{}"
        session_id = self._seal.close((secrets.token_hex(8), state.version, carried), ("session", caller)).encode()
        self._keep(caller, session_id, conversation)
        await self._everyone(_News(caller, session_id, "open", msgspec.msgpack.encode(state)))
        return session_id

    async def recover(self, caller: Caller, session_id: bytes) -> Conversation:
        sealed = self._seal.open(session_id.decode("latin-1"), tuple[str, str, str], ("session", caller))
        if sealed is not None and session_id not in self._ended:
            copies = await self._everyone(_News(caller, session_id, "find"))
            if conversation := self.known(caller, session_id):
                return conversation
            if copies is None or copies:
                state = msgspec.msgpack.decode(copies[0], type=_State) if copies else _State(*sealed[1:3])
                return self._adopt(caller, session_id, state)
        return await super().recover(caller, session_id)

    async def end(self, caller: Caller, session_id: bytes) -> None:
        self._ended.put(session_id, True)
        self.drop(caller, session_id)
        await self._everyone(_News(caller, session_id, "end"))

    async def _everyone(self, news: _News) -> list[bytes] | None:
        return await self._bus.everyone(_TOPIC, msgspec.msgpack.encode(news))

    def _adopt(self, caller: Caller, session_id: bytes, state: _State) -> Conversation:
        conversation = self._new()
        conversation.establish(state.version, Raw(state.capabilities))
        conversation.log_level, conversation.uris = state.log_level, set(state.uris)
        self._keep(caller, session_id, conversation)
        return conversation

    def _keep(self, caller: Caller, session_id: bytes, conversation: Conversation) -> None:
        conversation.share = partial(self._share, caller, session_id)
        conversation.pass_on = partial(self._pass_on, caller, session_id)
        self.add(caller, session_id, conversation)

    async def _share(self, caller: Caller, session_id: bytes, edit: Edit) -> bool:
        return bool(await self._everyone(_News(caller, session_id, "edit", msgspec.msgpack.encode(edit))))

    def _pass_on(self, caller: Caller, session_id: bytes, message: Message) -> None:
        parts: dict[str, object] = {"id": message.id, "method": message.method}
        parts |= {"params": message.params, "result": message.result}
        if message.error is not None:
            parts["error"] = {"code": message.error.code, "message": message.error.message}
        body = jsonrpc.encode({"jsonrpc": "2.0"} | {k: v for k, v in parts.items() if v is not msgspec.UNSET})
        self._bus.tell(_TOPIC, msgspec.msgpack.encode(_News(caller, session_id, "hear", body)))

    async def _take(self, payload: bytes, note: Note) -> bytes:
        news = msgspec.msgpack.decode(payload, type=_News)
        conversation = self.known(news.caller, news.session_id)
        if news.what == "end":
            self._ended.put(news.session_id, True)
            self.drop(news.caller, news.session_id)
        elif conversation is None:
            if news.what == "open":
                self._adopt(news.caller, news.session_id, msgspec.msgpack.decode(news.value, type=_State))
        elif news.what == "find":
            return msgspec.msgpack.encode(_state_of(conversation))
        elif news.what == "hear":
            conversation.take(jsonrpc.decode(news.value))
        elif news.what == "edit":
            return _YES if await conversation.apply(msgspec.msgpack.decode(news.value, type=Edit)) else b""
        return b""


def _state_of(conversation: Conversation) -> _State:
    capabilities = bytes(conversation.capabilities).decode()
    return _State(conversation.version, capabilities, conversation.log_level, sorted(conversation.uris))

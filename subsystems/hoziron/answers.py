"""Idempotency keys: one run for each caller and key, across requests, restarts and machines."""

import hashlib
import json
import time
from functools import partial
from typing import Any

import anyio

from subsystems.hoziron.agents import Agents
from subsystems.hoziron.errands import Answer, Errand
from subsystems.hoziron.failure import Failure
from subsystems.hoziron.node import Node
from subsystems.hoziron.store import Store

_POLL_SECONDS = 0.05
_SLACK_SECONDS = 60  # for imports, audit records and clocks that differ
_CUT_OFF = "the first run with this idempotency_key was cut off and may have run; check, then use a new key"


def digest_of(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


class Answers:
    def __init__(self, store: Store, node: Node, agents: Agents):
        self._store, self._node, self._agents = store, node.name, agents
        if node.take_charge():  # so this node's last process has ended, and what it left will never finish
            store.rows(
                "UPDATE hoziron_answers SET error = :error WHERE node = :node AND answer IS NULL AND error IS NULL",
                node=node.name,
                error=json.dumps(_CUT_OFF),
            )

    async def once(self, owner: str, key: str, errand: Errand, timeout: float, *, cancellable: bool) -> Answer:
        digest, request = digest_of(owner, key), digest_of(errand.agent, errand.message)
        while True:
            if await self._rows(
                """INSERT INTO hoziron_answers (digest, request, node, started, deadline)
                VALUES (:digest, :request, :node, :now, :deadline) ON CONFLICT DO NOTHING RETURNING digest""",
                digest=digest,
                request=request,
                node=self._node,
                now=time.time(),
                deadline=time.time() + timeout + _SLACK_SECONDS,
            ):
                with anyio.CancelScope(shield=not cancellable):
                    return await self._run(digest, errand)
            if answer := await self._first_answer(digest, request):
                return answer

    def forget_before(self, moment: float) -> None:
        self._store.rows(
            """DELETE FROM hoziron_answers
            WHERE started < :moment AND (deadline < :moment OR answer IS NOT NULL OR error IS NOT NULL)""",
            moment=moment,
        )

    async def _run(self, digest: str, errand: Errand) -> Answer:
        try:
            answer = await self._agents.run(errand)
        except BaseException as error:
            if errand.acted:
                text = json.dumps(str(error) if isinstance(error, Failure) else _CUT_OFF)
                await self._rows(
                    "UPDATE hoziron_answers SET error = :text WHERE digest = :digest", digest=digest, text=text
                )
            else:  # nothing was done, so the key is free for another try
                await self._rows("DELETE FROM hoziron_answers WHERE digest = :digest", digest=digest)
            raise
        text = json.dumps(answer.model_dump())
        await self._rows("UPDATE hoziron_answers SET answer = :text WHERE digest = :digest", digest=digest, text=text)
        return answer

    async def _first_answer(self, digest: str, request: str) -> Answer | None:
        """Waits for the run that holds the key. None if that run gives the key up."""
        while rows := await self._rows("SELECT * FROM hoziron_answers WHERE digest = :digest", digest=digest):
            first = rows[0]
            if first.request != request:
                raise Failure("this idempotency_key was used with another agent or message; use a new key")
            if first.answer:
                return Answer(**json.loads(first.answer))
            if first.error or first.deadline < time.time():
                raise Failure(json.loads(first.error) if first.error else _CUT_OFF, may_have_run=True)
            await anyio.sleep(_POLL_SECONDS)
        return None

    async def _rows(self, statement: str, **values: Any) -> list[Any]:
        with anyio.CancelScope(shield=True):
            rows = await anyio.to_thread.run_sync(partial(self._store.rows, statement, **values))
        return rows  # noqa: RET504 (to mypy, the scope might swallow an exception)

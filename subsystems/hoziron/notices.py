"""Notices of loss. Each is stored before anything else is tried, and is kept until an agent has taken it."""

import json
import time
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, Literal

from subsystems.hoziron.failure import Failure
from subsystems.hoziron.store import Store

_MOST_UNHANDLED = 10_000


class Notices:
    def __init__(self, store: Store):
        self._store = store

    def add(self, owner: str, notice: dict[str, str]) -> str:
        notice_id = str(uuid.uuid4())
        if not self._store.rows(
            """INSERT INTO hoziron_notices (id, owner, notice, received, state)
            SELECT :id, :owner, :notice, :now, 'received'
            WHERE (SELECT count(*) FROM hoziron_notices
                   WHERE state IN ('received', 'failed') AND owner = :owner) < :most
            RETURNING id""",
            id=notice_id,
            owner=owner,
            notice=json.dumps(notice),
            now=time.time(),
            most=_MOST_UNHANDLED,
        ):
            raise Failure(f"the notice was not stored: {_MOST_UNHANDLED:,} of yours still wait for an operator")
        return notice_id

    def settle(self, notice_id: str, state: Literal["handled", "failed"], detail: str) -> bool:
        """False if there is no such notice."""
        statement = "UPDATE hoziron_notices SET state = :state, detail = :detail WHERE id = :id RETURNING id"
        return bool(self._store.rows(statement, id=notice_id, state=state, detail=json.dumps(detail)))

    def unhandled(self) -> Iterator[dict[str, Any]]:
        for row in self._store.rows("SELECT * FROM hoziron_notices WHERE state <> 'handled' ORDER BY received"):
            user, org = json.loads(row.owner)
            yield {
                "notice_id": row.id,
                "received": datetime.fromtimestamp(row.received, UTC).isoformat(timespec="seconds"),
                "user": user,
                "org": org,
                "error": json.loads(row.detail) if row.detail else "in progress, or cut off: the agent may have run",
                **json.loads(row.notice),
            }

    def forget_before(self, moment: float) -> None:
        self._store.rows("DELETE FROM hoziron_notices WHERE state = 'handled' AND received < :moment", moment=moment)

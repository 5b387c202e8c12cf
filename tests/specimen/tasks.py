"""A call that outlives its request. Each era has its own methods and field names for it."""

import asyncio
import os
from dataclasses import replace
from datetime import UTC, datetime

from .context import Undeclared, refuses
from .rpc import INVALID_PARAMS, Failure, remember

TTL_MS = 3_600_000
POLL_MS = 50


class Task:
    def __init__(self, table, context, work):
        self.id = os.urandom(12).hex()
        self.created = self.updated = datetime.now(UTC).isoformat()
        self.status = "working"
        self.result = self.failure = None
        self.questions, self._answers = {}, {}
        self._changed = asyncio.Event()
        # The request's stream has ended by the time the task runs.
        exchange = replace(context.exchange, send=lambda message: None)
        self._running = asyncio.create_task(self._run(work, replace(context, exchange=exchange, asker=self._ask)))
        remember(table, self.id, self)

    @staticmethod
    def find(table, params):
        if (task := table.get(str(params.get("taskId")))) is None:
            raise Failure(INVALID_PARAMS, "Unknown task")
        return task

    @property
    def ended(self):
        return self.status not in ("working", "input_required")

    def describe(self):
        return {"taskId": self.id, "status": self.status, "createdAt": self.created, "lastUpdatedAt": self.updated}

    async def change(self):
        await self._changed.wait()

    def answer(self, answers):
        for name in answers.keys() & self.questions.keys():
            self._answers[name] = answers[name]
            del self.questions[name]
        if self.status == "input_required" and not self.questions:
            self._become("working")

    def cancel(self):
        if not self.ended:
            self._running.cancel()
            self.questions = {}
            self._become("cancelled")

    def _become(self, status):
        self.status, self.updated = status, datetime.now(UTC).isoformat()
        self._changed.set()
        self._changed.clear()

    async def _ask(self, questions, stateless):
        self.questions, self._answers = dict(questions), {}
        self._become("input_required")
        while self.questions:
            await self.change()
        return self._answers

    async def _run(self, work, context):
        try:
            self.result = await work(context)
        except Undeclared as error:
            self.result = refuses(str(error))
        except Exception as error:
            self.failure = Failure.of(error)
        self._become("failed" if self.failure else "completed")

"""One run of an agent, and its answer."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, Field

from subsystems.hoziron.door import Delegate
from subsystems.hoziron.failure import Failure, ToolErred


class Answer(BaseModel):
    agent: str
    answer: Any = Field(description="A model agent's text, or the result of a tool agent's tool.")
    tools_called: list[str]
    missing_tools: list[str] = Field(default=[], description="Tools of the agent that this caller could not reach.")


@dataclass
class Errand:
    """One run of an agent. `acted` turns true once a tool call may have had an effect."""

    agent: str
    message: str
    delegate: Delegate
    report: Callable[[str], Awaitable[None]] | None = None
    acted: bool = False
    tools_called: list[str] = field(default_factory=list)

    async def progress(self, message: str) -> None:
        if self.report:
            await self.report(message)

    async def call(self, tool: str, arguments: dict[str, Any]) -> Any:
        await self.progress(f"Calling {tool}")
        self.tools_called.append(tool)
        before, self.acted = self.acted, True
        try:
            return await self.delegate.call(tool, arguments)
        except Failure as failure:
            self.acted = before or failure.may_have_run or isinstance(failure, ToolErred)
            raise

"""All that a tool knows of its caller, and the shapes that it asks and answers in."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from .rpc import INVALID_PARAMS, LEVELS, Exchange, Failure, notification

# For each kind of question: the capability that it needs, and the fields that its answer must have.
QUESTIONS = {
    "elicitation/create": ("elicitation", {"action"}),
    "sampling/createMessage": ("sampling", {"role", "content", "model"}),
    "roots/list": ("roots", {"roots"}),
}


class Undeclared(Exception):
    """The call needs capabilities that the client did not declare."""

    def __init__(self, required):
        super().__init__(f"The client did not declare: {', '.join(required)}")
        self.required = required


@dataclass
class Context:
    exchange: Exchange
    revision: str
    capabilities: dict
    log_level: str | None
    asker: Callable[[dict, bool], Awaitable[dict]]
    session: str | None = None
    resumed: bool = False

    def progress(self, progress, total):
        if "progressToken" in self.exchange.meta:
            params = {"progressToken": self.exchange.meta["progressToken"], "progress": progress, "total": total}
            self.exchange.send(notification("notifications/progress", params))

    def log(self, level, data):
        if self.log_level and LEVELS.index(level) >= LEVELS.index(self.log_level):
            self.exchange.send(notification("notifications/message", {"level": level, "data": data}))

    def can_ask(self, question):
        capability, _ = QUESTIONS[question["method"]]
        declared = self.capabilities.get(capability)
        if capability == "elicitation" and declared:
            return "form" in declared or "url" not in declared
        return declared is not None

    async def ask(self, *, stateless=False, **questions):
        """Ask all of these at once. A `stateless` question goes without requestState, so it must be the only round."""
        if missing := {QUESTIONS[each["method"]][0]: {} for each in questions.values() if not self.can_ask(each)}:
            raise Undeclared(missing)
        answers = await self.asker(questions, stateless)
        for name, question in questions.items():
            _, fields = QUESTIONS[question["method"]]
            if not isinstance(answers[name], dict) or not fields <= answers[name].keys():
                raise Failure(INVALID_PARAMS, f"The answer to {name} must be an object with {sorted(fields)}")
        return answers


def form(message, /, **fields):
    """An elicitation. A field is a schema, or the name of a type; it is required unless it has a default."""
    properties = {name: {"type": kind} if isinstance(kind, str) else kind for name, kind in fields.items()}
    required = [name for name, schema in properties.items() if "default" not in schema]
    schema = {"type": "object", "properties": properties, "required": required}
    return {"method": "elicitation/create", "params": {"message": message, "requestedSchema": schema}}


def sample(prompt, max_tokens=100):
    messages = [{"role": "user", "content": text(prompt)}]
    return {"method": "sampling/createMessage", "params": {"messages": messages, "maxTokens": max_tokens}}


def roots():
    return {"method": "roots/list", "params": {}}


def filled(answer, name):
    return answer.get("content", {}).get(name)


def text(words):
    return {"type": "text", "text": words}


def says(words):
    return {"content": [text(words)]}


def refuses(words):
    return says(words) | {"isError": True}


def structured(value):
    return says(json.dumps(value)) | {"structuredContent": value}

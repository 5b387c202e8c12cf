"""A client of each era. They differ in how they answer a question, cancel a call and listen."""

import json
import time
from contextlib import contextmanager

from tests.door import BOTH_TYPES, Client, events

CAPABILITIES = {"elicitation": {}}
REVISION = "2025-11-25"
_THINKING = 0.05  # so that faults fall between a question and its answer


class WrongReply(Exception):
    """The door sent this request something that is not its own."""


def _answer_to(question, nonce):
    if question["params"]["message"] != nonce:
        raise WrongReply(f"the call {nonce} was asked {question}")
    time.sleep(_THINKING)
    return {"action": "accept", "content": {"answer": f"yes to {nonce}"}}


class Caller:
    def __init__(self, url, name, key, *, trusted):
        self.name, self.trusted = name, trusted
        self.client = Client(url, key=key, modern=isinstance(self, Modern), capabilities=CAPABILITIES)
        self.client.http.timeout = 40  # far beyond every deadline of the door

    @contextmanager
    def stream(self, request):
        with self.client.http.stream("POST", **request) as response:
            yield _messages(response)

    def exchange(self, request, nonce=None):
        """The reply. Whatever comes before it must belong to this request too."""
        with self.stream(request) as messages:
            reply = None
            for message in messages:
                if reply is None and message.get("id") == request["json"]["id"] and "method" not in message:
                    reply = message
                elif reply is not None or not self.hear(message, nonce):
                    raise WrongReply(f"{request['json']} got {str(message)[:300]}")
        if reply is None:
            raise WrongReply(f"{request['json']} got no reply")
        return reply

    def hear(self, message, nonce):
        return message.get("method") == "notifications/progress" and message["params"]["progressToken"] == nonce

    def calling(self, tool, arguments, *, progress=False, **params):
        meta = {"progressToken": arguments["nonce"]} if progress else None
        return self.client.request("tools/call", {"name": tool, "arguments": arguments, **params}, meta=meta)

    def list(self):
        return self.exchange(self.client.request("tools/list"))

    def call(self, tool, arguments, *, progress=False):
        return self.exchange(self.calling(tool, arguments, progress=progress), arguments["nonce"])

    def cancel(self, tool, arguments):
        """Starts a call, and cancels it once it is running."""
        request = self.calling(tool, arguments, progress=True)
        with self.stream(request) as messages:
            if self.hear(next(messages), arguments["nonce"]):
                self.give_up(request)

    def close(self):
        self.client.http.close()


class Modern(Caller):
    def call(self, tool, arguments, *, progress=False):
        reply, nonce = super().call(tool, arguments, progress=progress), arguments["nonce"]
        while (result := reply.get("result", {})).get("resultType") == "input_required":
            answers = {name: _answer_to(question, nonce) for name, question in result["inputRequests"].items()}
            retry = self.calling(tool, arguments, inputResponses=answers, requestState=result["requestState"])
            reply = self.exchange(retry, nonce)
        return reply

    def give_up(self, request):
        """Closing the stream is the signal."""

    def listen(self):
        return self.stream(self.client.request("subscriptions/listen", {"notifications": {"toolsListChanged": True}}))


class Legacy(Caller):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        http = self.client.http
        http.headers["Accept"] = BOTH_TYPES
        about = {"protocolVersion": REVISION, "capabilities": CAPABILITIES}
        greeting = self.client.post("initialize", about | {"clientInfo": {"name": "soak", "version": "1"}})
        greeting.raise_for_status()
        http.headers.update({"Mcp-Session-Id": greeting.headers["mcp-session-id"], "MCP-Protocol-Version": REVISION})
        self._tell(method="notifications/initialized")

    def _tell(self, **message):
        self.client.http.post(self.client.url, json={"jsonrpc": "2.0", **message}).raise_for_status()

    def hear(self, message, nonce):
        if message.get("method") == "elicitation/create":
            self._tell(id=message["id"], result=_answer_to(message, nonce))
            return True
        return message.get("method") == "notifications/cancelled" or super().hear(message, nonce)

    def give_up(self, request):
        self._tell(method="notifications/cancelled", params={"requestId": request["json"]["id"]})

    @contextmanager
    def listen(self):
        with self.client.http.stream("GET", self.client.url) as response:
            yield _messages(response)

    def close(self):
        self.client.http.delete(self.client.url)
        super().close()


def _messages(response):
    if response.headers.get("content-type", "").startswith("text/event-stream"):
        return events(response.iter_lines())
    return iter([json.loads(response.read())])

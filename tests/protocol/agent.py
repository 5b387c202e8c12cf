"""A client of any revision. Its callers say what they want; it spells that in its own era."""

import itertools
import threading
from contextlib import contextmanager

from tests.door import MODERN
from tests.protocol.wires import PATIENCE

LEGACY = "2025-11-25"
RESERVED = "io.modelcontextprotocol/"
TASKS = RESERVED + "tasks"
ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
CANCELLED = "notifications/cancelled"
LOG, PROGRESS, UPDATED = "notifications/message", "notifications/progress", "notifications/resources/updated"
ROOTS = {"roots": [{"uri": "file:///project", "name": "project"}]}
EVERY_LIST = {"toolsListChanged": True, "promptsListChanged": True, "resourcesListChanged": True}


def accepted(words):
    return {"action": "accept", "content": {"answer": words}}


def sampled(words):
    return {"role": "assistant", "content": {"type": "text", "text": words}, "model": "parrot"}


def parrot(question):
    """Answers a question with its own words."""
    match question["method"]:
        case "elicitation/create":
            return accepted(f"re: {question['params']['message']}")
        case "sampling/createMessage":
            return sampled(f"re: {question['params']['messages'][0]['content']['text']}")
    return ROOTS


def silent(question):
    return None


def all_capabilities(revision):
    capabilities = {"sampling": {}, "roots": {}} | ({"elicitation": {}} if revision >= "2025-06-18" else {})
    return capabilities | ({"extensions": {TASKS: {}}} if revision == MODERN else {})


class Agent:
    """`answer` is given each question. When it returns None, a legacy question stays open."""

    def __init__(self, wire, revision=MODERN, capabilities=None):
        self.wire, self.revision = wire, revision
        self.modern = revision == MODERN
        self.capabilities = all_capabilities(revision) if capabilities is None else capabilities
        self.session = self.greeting = self.log_level = None
        self._ids = itertools.count(1)
        self._news = threading.Condition()
        self.forget()
        wire.hear = self._hear

    def forget(self):
        self.answer = parrot
        self.questions = []
        self.transcript = []  # (message, the request whose stream or id it came with)

    def greet(self):
        if not self.modern:
            hello = {"protocolVersion": self.revision, "capabilities": self.capabilities}
            flight = self.start("initialize", hello | {"clientInfo": {"name": "agent", "version": "1"}})
            self.greeting = flight.reply()["result"]
            self.session = flight.headers.get("mcp-session-id")
            self.tell({"method": "notifications/initialized"})
        return self

    def _hear(self, message, flight):
        is_question = "method" in message and "id" in message
        with self._news:
            self.transcript.append((message, flight and flight.message))
            self.questions += [message] if is_question else []
            self._news.notify_all()
        if is_question:
            threading.Thread(target=self._respond, args=(message,), daemon=True).start()
        elif flight and "method" not in message:
            flight.settle(message)

    def _respond(self, question):
        if (result := self.answer(question)) is not None:
            self.tell({"id": question["id"], "result": result})

    def heard(self, method):
        """The params of each such message so far."""
        messages = (message for message, _ in list(self.transcript) if isinstance(message, dict))
        return [message.get("params", {}) for message in messages if message.get("method") == method]

    def wait_for(self, check):
        with self._news:
            value = self._news.wait_for(check, PATIENCE)
        assert value, f"it did not come; the last messages were {str(self.transcript[-5:])[:2000]}"
        return value

    @property
    def headers(self):
        version = self.revision if self.revision >= "2025-06-18" and (self.modern or self.session) else None
        return {"MCP-Protocol-Version": version, "Mcp-Session-Id": self.session}

    def tell(self, message):
        """Sends a notification or a response, and waits until the door has taken it."""
        flight = self.wire.send({"jsonrpc": "2.0"} | message, self.headers)
        flight.reply()
        return flight

    def start(self, method, params=None, *, meta=None, headers=None, id=None):
        params, meta, mirrors = dict(params or {}), dict(meta or {}), {}
        if self.modern:
            meta |= {RESERVED + "protocolVersion": MODERN, RESERVED + "clientCapabilities": self.capabilities}
            meta |= {RESERVED + "logLevel": self.log_level} if self.log_level else {}
            name = params.get("name") or params.get("uri") or params.get("taskId")
            mirrors = {"Mcp-Method": method, "Mcp-Name": name}
        message = {"jsonrpc": "2.0", "id": next(self._ids) if id is None else id, "method": method}
        message["params"] = params | ({"_meta": meta} if meta else {})
        return self.wire.send(message, self.headers | mirrors | (headers or {}))

    def start_call(self, name, arguments=None, **options):
        return self.start("tools/call", {"name": name, "arguments": arguments or {}}, **options)

    def exchange(self, method, params=None, **options):
        """The final response, after any rounds of questions."""
        retry = {}
        while True:
            reply = self.start(method, (params or {}) | retry, **options).reply()
            assert reply is not None, f"the door ended {method} with no response"
            result = reply.get("result", {})
            if not self.modern or result.get("resultType") != "input_required":
                return reply
            retry = {key: result[key] for key in result.keys() & {"requestState"}}
            retry["inputResponses"] = self.answers_to(result)

    def answers_to(self, result):
        questions = result.get("inputRequests", {})
        self.questions += questions.values()
        return {key: self.answer(question) for key, question in questions.items()}

    def result(self, method, params=None, **options):
        reply = self.exchange(method, params, **options)
        assert "result" in reply, reply
        return reply["result"]

    def error(self, method, params=None, **options):
        reply = self.exchange(method, params, **options)
        assert "error" in reply, reply
        return reply["error"]

    def call(self, name, arguments=None, **options):
        return self.result("tools/call", {"name": name, "arguments": arguments or {}}, **options)

    def data(self, name, arguments=None, **options):
        result = self.call(name, arguments, **options)
        assert not result.get("isError"), result
        return result["structuredContent"]

    def journal(self, key, app=None):
        """How many of the specimen's calls with this key (started, finished, were cancelled)."""
        counts = self.data(f"{app}_journal" if app else "journal", {"key": key})
        return counts["started"], counts["finished"], counts["cancelled"]

    def start_waiting(self, key, app=None, **options):
        """Returns once the specimen is blocked in `wait`."""
        name = f"{app}_wait" if app else "wait"
        flight = self.start_call(name, {"key": key}, meta={"progressToken": key}, **options)
        self.wait_for(lambda: any(notice["progressToken"] == key for notice in self.heard(PROGRESS)))
        return flight

    def cancel(self, flight):
        if self.modern and self.wire.is_http:
            flight.hang_up()
        else:
            self.tell({"method": CANCELLED, "params": {"requestId": flight.id}})

    def set_level(self, level):
        self.log_level = level
        if not self.modern:
            assert self.result("logging/setLevel", {"level": level}) == {}

    def listen(self, wish):
        """A modern listener, and what the door agreed to tell it."""
        flight = self.start("subscriptions/listen", {"notifications": wish})
        tag = {RESERVED + "subscriptionId": flight.id}
        agreed = self.wait_for(lambda: [each for each in self.heard(ACKNOWLEDGED) if each["_meta"] == tag])
        return flight, agreed[0]["notifications"]

    def open_stream(self):
        """A legacy session's GET."""
        flight = self.wire.send(None, self.headers, "GET")
        assert flight.opened.wait(PATIENCE)
        return flight

    @contextmanager
    def listening(self, *uris):
        """Hears of changes to every list, and to these resources."""
        if self.modern:
            wish = EVERY_LIST | ({"resourceSubscriptions": list(uris)} if uris else {})
            flight, agreed = self.listen(wish)
            assert agreed == wish
            yield
            self.cancel(flight)
            return
        stream = self.open_stream() if self.wire.is_http else None
        for uri in uris:
            assert self.result("resources/subscribe", {"uri": uri}) == {}
        yield
        for uri in uris:
            assert self.result("resources/unsubscribe", {"uri": uri}) == {}
        if stream:
            stream.hang_up()

"""Keys, and callers that keep a door busy."""

import itertools
import threading
from contextlib import closing, contextmanager
from typing import NamedTuple

import httpx

from gateway.config.load import load
from gateway.store.state import State
from tests.door import Client, eventually

KEYS = {"mode": "keys"}
_serial = itertools.count()


def state_of(door):
    return closing(State(load(door.directory / "fleetdoor.toml")))


def new_key(door, role="service"):
    """The name and key of a new caller."""
    name = f"{role}-{next(_serial)}"
    with state_of(door) as state:
        return name, state.keys.create(name, role)


def recorded_calls(door, actor):
    """The outcomes of this caller's calls in the audit log, whose chain must be whole."""
    with state_of(door) as state:
        state.audit.verify()
        return [entry.outcome for entry in state.audit.search(10**9, "tool_invocation", actor, None)]


def status_of(client, tool="echo", **arguments):
    return client.post("tools/call", {"name": tool, "arguments": arguments}).status_code


class Attempt(NamedTuple):
    number: int
    status: int  # 0 if the connection broke
    text: str

    @property
    def echoed(self):
        return self.status == 200 and f'"number":{self.number}}}' in self.text.replace(" ", "")


class Load:
    """Callers that call `echo` again and again, each call with a number of its own."""

    def __init__(self):
        self.attempts = []
        self._numbers = itertools.count()
        self._over = threading.Event()
        self.pause = 0  # between a caller's calls

    @contextmanager
    def on(self, urls, key):
        threads = [threading.Thread(target=self._call, args=(Client(url, key=key),)) for url in urls]
        for thread in threads:
            thread.start()
        try:
            self.answered_more()
            yield self
        finally:
            self._over.set()
            for thread in threads:
                thread.join()

    def _call(self, client):
        with client.http:
            while not self._over.wait(self.pause):
                number = next(self._numbers)
                try:
                    response = client.post("tools/call", {"name": "echo", "arguments": {"number": number}})
                    self.attempts.append(Attempt(number, response.status_code, response.text))
                except httpx.TransportError as error:
                    self.attempts.append(Attempt(number, 0, repr(error)))

    @property
    def answered(self):
        return [each for each in self.attempts if each.echoed]

    @property
    def failed(self):
        return [each for each in self.attempts if not each.echoed]

    def answered_more(self, count=40):
        enough = len(self.answered) + count
        eventually(lambda: len(self.answered) >= enough, timeout=40)

"""What the clients do. Each has a thread and a seeded generator of its own."""

import itertools
import json
import socket
import struct
import time
from contextlib import closing, contextmanager, suppress
from http.client import HTTPException, HTTPResponse

import httpx

from tests.soak.clients import Legacy, Modern, WrongReply
from tests.soak.fleet import APPS

ROLES = {"ann": "developer", "bob": "developer", "cat": "developer", "dan": "admin", "ghost": "developer"}
GHOST = "ghost"  # the key of clients that vanish
ASKERS = [name for name, kind in APPS.items() if kind.asks]
_LARGE = 1 << 20
_ACTS_IN_A_VISIT = 40
_PAUSE = 0.04


class Load:
    def __init__(self, door, keys, evidence):
        self._door, self._keys, self._evidence = door, keys, evidence
        self._numbers = itertools.count()

    @contextmanager
    def visit(self, era, name):
        """A client, for as long as the block. An exchange that breaks ends the block, and is a violation."""
        try:
            with closing(era(self._door.url, name, self._keys[name], trusted=ROLES[name] == "admin")) as caller:
                yield caller
        except WrongReply as error:
            self._evidence.violate("every reply is its call's own", error)
        except (httpx.HTTPError, HTTPException, OSError, json.JSONDecodeError) as error:
            self._evidence.violate("every request is answered", f"{era.__name__} {name}: {error!r}")

    def _arguments(self, tool, **more):
        return {"nonce": f"{tool}-n{next(self._numbers)}", **more}

    def call(self, caller, app, tool="echo", *, progress=False, **more):
        arguments = self._arguments(tool, **more)
        reply = caller.call(f"{app}_{tool}", arguments, progress=progress)
        self._evidence.count(f"calls by {type(caller).__name__.lower()} clients")
        return self._evidence.judge_call(caller, app, tool, arguments, reply)

    def tour(self, era, name, *, large=False):
        """A list, then a call and a question for every app. Returns the apps that failed."""
        with self.visit(era, name) as caller:
            named = self._evidence.judge_list(caller.list())
            named |= {app for app in APPS if not self.call(caller, app, size=large * 2 * _LARGE)}
            return named | {app for app in ASKERS if not self.call(caller, app, "ask")}
        return set(APPS)

    def work(self, era, name, random, ended):
        while not ended.is_set():
            with self.visit(era, name) as caller:
                for _ in range(_ACTS_IN_A_VISIT):
                    self._act(caller, random)
                    if ended.wait(random.uniform(0, 2 * _PAUSE)):
                        break

    def _act(self, caller, random):
        app = random.choice(list(APPS))
        match random.choices(["call", "slow call", "large call", "question", "cancel", "list"], [60, 15, 3, 12, 5, 5]):
            case ["call"]:
                self.call(caller, app, progress=random.random() < 0.3)
            case ["slow call"]:
                self.call(caller, app, delay=random.uniform(0, 0.3))
            case ["large call"]:
                self.call(caller, app, size=random.randrange(_LARGE // 4))
            case ["question"]:
                self.call(caller, random.choice(ASKERS), "ask")
            case ["cancel"]:
                caller.cancel(f"{app}_hold", self._arguments("hold"))
            case ["list"]:
                self._evidence.judge_list(caller.list())

    def listen(self, era, name, ended):
        """Hears a few changes, hangs up, and comes again."""
        while not ended.is_set():
            with self.visit(era, name) as caller, suppress(httpx.ReadTimeout):
                caller.client.http.timeout = 4
                with caller.listen() as messages:
                    for message in itertools.islice(messages, 4):
                        heard = message.get("method") == "notifications/tools/list_changed"
                        self._evidence.count(f"changes heard by {era.__name__.lower()} listeners", heard)

    def misbehave(self, random, ended):
        while not ended.wait(random.uniform(0.1, 0.5)):
            self._vanish(random)
            if random.random() < 0.3:
                self._read_slowly(random)

    def _vanish(self, random):
        """Leaves in the middle of the request, of the call, of a question or of the reply, with a FIN or a reset."""
        tool = random.choice(["echo", "hold", "ask"])
        app = random.choice(ASKERS if tool == "ask" else list(APPS))
        with self.visit(random.choice([Modern, Legacy]), GHOST) as caller, self._connect() as connection:
            data = _on_the_wire(caller, caller.calling(f"{app}_{tool}", self._arguments(tool, size=_LARGE)))
            connection.sendall(data[: random.randrange(len(data))] if random.random() < 0.3 else data)
            time.sleep(random.choice([0, 0.01, 0.2]))
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", random.randrange(2), 0))
            connection.close()
            self._evidence.count("fault: client vanished")

    def _read_slowly(self, random):
        app, arguments = random.choice(list(APPS)), self._arguments("echo", size=2 * _LARGE)
        with self.visit(Modern, "cat") as caller, self._connect() as connection:
            connection.sendall(_on_the_wire(caller, caller.calling(f"{app}_echo", arguments)))
            with HTTPResponse(connection) as response:
                response.begin()
                parts = []
                while part := response.read(_LARGE // 4):
                    parts.append(part)
                    time.sleep(0.05)
            whole = self._evidence.judge_call(caller, app, "echo", arguments, json.loads(b"".join(parts)))
            self._evidence.count("fault: client read slowly", whole)

    def _connect(self):
        url, connection = httpx.URL(self._door.url), socket.socket()
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)  # so that the door must hold the reply
        connection.settimeout(40)
        connection.connect((url.host, url.port))
        return connection


def _on_the_wire(caller, request):
    built = caller.client.http.build_request("POST", **request)
    headers = b"".join(b"%b: %b\r\n" % pair for pair in built.headers.raw)
    return b"POST %b HTTP/1.1\r\n%b\r\n%b" % (built.url.raw_path, headers, built.read())

"""The two ways to reach a door. A wire moves messages, and hands each one that comes back to `hear`."""

import http.client
import itertools
import json
import socket
import subprocess
import threading
import time
from contextlib import closing, suppress
from urllib.parse import urlsplit

from tests.door import BOTH_TYPES, FLEETDOOR, environment, events

PATIENCE = 20


class Flight:
    """One message to the door, and what has come of it."""

    def __init__(self, message):
        self.message = message
        self.status = self.response = self.socket = None
        self.headers = {}
        self.opened, self.ended = threading.Event(), threading.Event()

    @property
    def id(self):
        return self.message["id"]

    def settle(self, response):
        self.response = response
        self.ended.set()

    def reply(self):
        """The response, or None if the door ended the exchange without one."""
        assert self.ended.wait(PATIENCE), f"no reply to {str(self.message)[:500]}"
        return self.response

    def hang_up(self):
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)


class HttpWire:
    """Each message goes to the next of `urls`, on a connection of its own."""

    is_http = True

    def __init__(self, urls, key=None):
        self.urls = urls
        self._turns = itertools.cycle([urlsplit(url) for url in urls])
        self._headers = {"Content-Type": "application/json", "Accept": BOTH_TYPES}
        self._headers |= {"Authorization": f"Bearer {key}"} if key else {}
        self._open = set()
        self.hear = None

    def send(self, message, headers, verb="POST"):
        """A header whose value is None is left out."""
        flight, url = Flight(message), next(self._turns)
        connection = http.client.HTTPConnection(url.netloc)
        headers = {name: value for name, value in (self._headers | headers).items() if value is not None}
        connection.request(verb, url.path, None if message is None else json.dumps(message), headers)
        flight.socket = connection.sock
        self._open.add(flight)
        threading.Thread(target=self._read, args=(connection, flight), daemon=True).start()
        return flight

    def _read(self, connection, flight):
        with closing(connection), suppress(OSError, http.client.HTTPException), connection.getresponse() as response:
            flight.status, flight.headers = response.status, response.headers
            flight.opened.set()
            if response.headers.get_content_type() == "text/event-stream":
                messages = events(line.decode() for line in response if line.endswith(b"\n"))
            else:
                messages = [json.loads(body)] if (body := response.read()) else []
            for message in messages:
                self.hear(message, flight)
        self._open.discard(flight)
        flight.ended.set()

    def close(self):
        for flight in list(self._open):
            flight.hang_up()


class StdioWire:
    """A `fleetdoor stdio` of its own, on the config in `directory`."""

    is_http = False

    def __init__(self, directory, env=None):
        self._log = directory / f"stdio-{time.monotonic_ns()}.log"
        self._waiting = {}
        self._writing = threading.Lock()
        self.hear = None
        with self._log.open("wb") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            env = environment(directory, **(env or {}))
            self.process = subprocess.Popen([*FLEETDOOR, "stdio"], cwd=directory, env=env, **pipes)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def send(self, message, headers):
        flight = Flight(message)
        if isinstance(message, list):
            self._waiting["batch"] = flight
        elif "id" in message and "method" in message:
            self._waiting[json.dumps(message["id"])] = flight
        else:
            flight.ended.set()
        with self._writing:
            self.process.stdin.write(json.dumps(message).encode() + b"\n")
            self.process.stdin.flush()
        return flight

    def _read(self):
        with self.process.stdout as lines:
            for message in map(json.loads, lines):
                key = "batch" if isinstance(message, list) else json.dumps(message.get("id"))
                self.hear(message, None if "method" in message else self._waiting.pop(key, None))

    def close(self):
        """Ends its stdin, and fails unless it then exits in good order."""
        self.process.stdin.close()
        try:
            status = self.process.wait(PATIENCE)
        finally:
            self.process.kill()
        self._reader.join(PATIENCE)
        output = self._log.read_text()
        assert status == 0 and "Traceback" not in output, output[-5000:]

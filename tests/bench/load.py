"""Contenders for `Rig.interleave`: each runs one round, proves that the work was done, and returns its measures."""

import itertools
import json
import statistics
import subprocess
import time
from pathlib import Path

from tests.bench import BenchError, client, payloads
from tests.bench.counts import CALLS, LISTS
from tests.bench.fleet import served
from tests.bench.rig import on_core, program

_SCRIPT = Path(__file__).with_name("calls.lua")
# Ids have ten digits, so Content-Length holds for all. None is used twice, which a legacy session requires.
_STAND_IN_ID = 9_999_999_999
_call_ids = itertools.count(1_000_000_000, 10_000_000)
_list_ids = itertools.count(1)


class Calls:
    """`tools/call` from wrk, taking the tools of `apps` in rotation.

    `size` is the bytes of text in each result. For megabytes use few connections, or no call ends within a round.
    `headers` may be a list, with those of each caller.
    """

    def __init__(self, rig, front, apps=None, *, size=100, speak=client.modern, headers=None, seconds=1, connections=0):
        self.front, self.apps, self.seconds = front, apps or front.apps, seconds
        self.connections = connections or front.connections
        arguments, raw = {"query": "open records of the northern office", "size": size}, []
        names = [name for app in self.apps for name in front.tool_names(app)]
        callers = headers if isinstance(headers, list) else [headers or {}]
        for turn in range(max(len(names), len(callers))):
            name, caller = names[turn % len(names)], callers[turn % len(callers)]
            fields, body = speak("tools/call", {"name": name, "arguments": arguments}, _STAND_IN_ID)
            raw.append(client.on_the_wire(front.port, fields | caller, body))
        self.requests, self.expected = rig.path("requests"), rig.path("expected")
        self.requests.write_bytes(b"\0".join(raw))
        self.expected.write_text(payloads.result_text(size))

    def __call__(self):
        process = self.front.process
        calls_before, cpu_before = sum(served(self.apps, CALLS)), process.cpu_seconds()
        completed, seconds = self._run_wrk()
        process.wait_until_idle()
        reached, cpu = sum(served(self.apps, CALLS)) - calls_before, process.cpu_seconds() - cpu_before
        # When wrk stops, each connection may have one call whose reply it never reads.
        if not completed <= reached <= completed + self.connections:
            raise BenchError(f"{process.name} answered {completed} calls, but the apps served {reached}")
        return {
            "calls": completed,
            "cpu_us": cpu / completed * 1e6,
            "per_second": completed / seconds,
            "busy_percent": cpu / seconds * 100,
        }

    def _run_wrk(self):
        front = self.front
        command = [
            *(program("wrk"), "-t1", f"-c{self.connections}", f"-d{self.seconds}s", "--timeout", "30s"),
            *("-s", _SCRIPT, f"http://127.0.0.1:{front.port}{client.PATH}"),
            *("--", self.requests, str(_STAND_IN_ID), str(next(_call_ids)), self.expected),
        ]
        run = subprocess.run(command, capture_output=True, text=True, errors="replace")
        figures, _, example = run.stdout.partition("\nOUTCOME ")[2].partition("\n")
        if not figures:
            raise front.process.failure(f"could not be loaded: {run.stdout}{run.stderr}")
        right, wrong, broken, microseconds = map(int, figures.split())
        if wrong or broken or not right:
            raise front.process.failure(f"gave {right} right replies, {wrong} wrong, {broken} socket errors: {example}")
        return right, microseconds / 1e6


def _timed_lists(rig, apps, one_list):
    """Repeats `one_list` for a short while, and checks that each time it asked each of `apps` exactly once."""
    samples, deadline = [], time.monotonic() + (0.2 if rig.quick else 0.5)
    while time.monotonic() < deadline:
        before = served(apps, LISTS)
        samples.append(one_list())
        for app, was, now in zip(apps, before, served(apps, LISTS), strict=True):
            if now - was != 1:
                raise BenchError(f"{app.name} was asked {now - was} times for one list")
    medians = {measure: statistics.median(sample[measure] for sample in samples) for measure in samples[0]}
    return medians | {"slowest_ms": max(sample["ms"] for sample in samples)}


def _result(body, request_id):
    reply = json.loads(body)
    if reply.get("id") != request_id or "result" not in reply:
        raise BenchError(f"tools/list {request_id} was answered with {body[:300]!r}")
    return reply["result"]


class Lists:
    """`tools/list` through a front, one at a time. `hung` apps must be named, and the others' tools all there."""

    def __init__(self, rig, front, hung=()):
        self.rig, self.front, self.hung = rig, front, [app.name for app in hung]
        self.apps = [app for app in front.apps if app.name not in self.hung]
        self.names = [name for app in self.apps for name in front.tool_names(app)]
        self.tools = [tool for app in self.apps for tool in payloads.tools(app.name)]

    def __call__(self):
        with client.Connection(self.front.port) as connection:
            return _timed_lists(self.rig, self.apps, lambda: self._list(connection))

    def once(self):
        with client.Connection(self.front.port) as connection:
            return self._list(connection)

    def _list(self, connection):
        request_id = next(_list_ids)
        request = client.modern("tools/list", {}, request_id)
        start = time.perf_counter()
        _, body = connection.post(*request)
        received = time.perf_counter()
        result = _result(body, request_id)
        parsed = time.perf_counter()
        self._check(result)
        return {"ms": (received - start) * 1e3, "parsed_ms": (parsed - start) * 1e3}

    def _check(self, result):
        tools, unavailable = result["tools"], result.get("_meta", {}).get("hanzo.ai/unavailable", [])
        if [entry["app"] for entry in unavailable] != self.hung:
            raise self.front.process.failure(f"named {unavailable[:3]} as unavailable, not {self.hung}")
        # FastMCP renames and rebuilds each tool, so only its names can be compared.
        if [tool["name"] for tool in tools] != self.names or not (self.front.namespaced or tools == self.tools):
            raise self.front.process.failure(f"listed {len(tools)} tools that are not the apps' {len(self.tools)}")


class ListsInTurn:
    """No gateway: `http.client` asks each app in turn on a kept-open TCP connection, and `json.loads` each reply.

    It runs on the front's core, since it does the front's job.
    """

    def __init__(self, rig, apps):
        self.rig, self.apps = rig, apps
        self.connections = [rig.enter_context(client.Connection(app.port)) for app in apps]
        self.tools = [tool for app in apps for tool in payloads.tools(app.name)]

    def __call__(self):
        with on_core(self.rig.front_core):
            return _timed_lists(self.rig, self.apps, self._list)

    def _list(self):
        request_id, tools = next(_list_ids), []
        request = client.modern("tools/list", {}, request_id)
        start = time.perf_counter()
        for connection in self.connections:
            tools += _result(connection.post(*request)[1], request_id)["tools"]
        elapsed = time.perf_counter() - start
        if tools != self.tools:
            raise BenchError("the apps did not list their own tools")
        return {"ms": elapsed * 1e3}

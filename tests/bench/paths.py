"""Every other way through the door, against the call of a modern client to a modern app on a Unix socket."""

import json
import subprocess
import sys
import time

import trustme

from tests.bench import BenchError, client, fronts, payloads
from tests.bench.counts import CALLS
from tests.bench.fleet import http_apps, served, stdio_app
from tests.bench.groups import group
from tests.bench.load import Calls, Lists
from tests.bench.report import Row
from tests.bench.rig import ROOT, cpu_seconds, pinned

IN_FLIGHT = 32


def _asking(method, **fixed):
    return lambda _, params, request_id: client.modern(method, fixed or {"name": params["name"]}, request_id)


@group("paths")
def other_transports_and_eras(rig):
    """Calls over each transport, between each pair of eras, for prompts and resources, and through `stdio`."""
    modern, legacy = http_apps(rig, 1), http_apps(rig, 1, name="legacy", legacy=True)
    apps = {
        "a modern app on TCP": [app.over_tcp() for app in http_apps(rig, 1, name="tcp")],
        "a ZAP app": http_apps(rig, 1, name="zap", dress="zap"),
        "a modern stdio app": [stdio_app(rig, "stdio")],
        "a legacy stdio app": [stdio_app(rig, "oldstdio", legacy=True)],
        "a legacy HTTP app that replies in SSE": legacy,
        "an app on the old HTTP+SSE transport": http_apps(rig, 1, name="sse", legacy=True, dress="sse"),
    }
    door = fronts.door(rig, [*modern, *(app for each in apps.values() for app in each)])
    Lists(rig, door).once()
    paths = {f"a call to {name}": Calls(rig, door, each) for name, each in apps.items()}
    paths |= {
        "a legacy client's call to a modern app": Calls(rig, door, modern, speak=client.legacy_session(door.port)),
        "a legacy client's call to a legacy app": Calls(rig, door, legacy, speak=client.legacy_session(door.port)),
        "`prompts/get`": Calls(rig, door, modern, speak=_asking("prompts/get")),
        "`resources/read`": Calls(rig, door, modern, speak=_asking("resources/read", uri=payloads.RESOURCE)),
        "a call through `fleetdoor stdio`": PipedCalls(rig, modern),
    }
    got = rig.interleave(modern=Calls(rig, door, modern), **paths)
    baseline = "modern, Unix socket", got["modern"]["cpu_us"]
    for path in paths:
        yield Row(f"CPU for {path}", got[path]["cpu_us"], "µs", *baseline, at_most=1.5)


class PipedCalls:
    """Keeps 32 calls in flight on the stdin of `fleetdoor stdio`, and writes each by itself."""

    def __init__(self, rig, apps):
        self.apps, self.ids = apps, iter(range(1, 10**9))
        command = pinned(rig.front_core, [fronts.FLEETDOOR, "stdio", fronts.write_config(rig, apps)])
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.door = rig.enter_context(subprocess.Popen(command, **pipes))
        params = {"name": payloads.tool_names(apps[0].name)[0], "arguments": {"query": "open records", "size": 100}}
        self.line = client.modern("tools/call", params, "@")[1].replace(b'"@"', b"%d") + b"\n"

    def __call__(self):
        pending, done, expected = set(), 0, payloads.result_text(100)
        before, cpu, deadline = sum(served(self.apps, CALLS)), cpu_seconds(self.door.pid), time.monotonic() + 1
        while pending or not done:
            while len(pending) < IN_FLIGHT and time.monotonic() < deadline:
                pending.add(request_id := next(self.ids))
                self.door.stdin.write(self.line % request_id)
                self.door.stdin.flush()
            reply = json.loads(self.door.stdout.readline())
            if reply["id"] not in pending or reply.get("result", {}).get("content", [{}])[0].get("text") != expected:
                raise BenchError(f"fleetdoor stdio answered {reply}")
            pending.remove(reply["id"])
            done += 1
        if sum(served(self.apps, CALLS)) - before != done:
            raise BenchError("fleetdoor stdio answered calls that did not reach the app")
        return {"cpu_us": (cpu_seconds(self.door.pid) - cpu) / done * 1e6}


_BARE_HTTPX = """
import asyncio, ssl, sys, time, httpx, uvloop
from tests.bench import client, payloads

async def main(url, authority, name):
    headers, body = client.modern("tools/call", {"name": name, "arguments": {"size": 100}}, 1)
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=100)
    async with httpx.AsyncClient(verify=ssl.create_default_context(cafile=authority), limits=limits) as http:
        async def calls(until):
            done = 0
            while time.monotonic() < until:
                assert payloads.result_text(100) in (await http.post(url, content=body, headers=headers)).text
                done += 1
            return done
        for seconds in (0.3, 1):  # the first opens the connections
            cpu, until = time.process_time(), time.monotonic() + seconds
            done = sum(await asyncio.gather(*(calls(until) for _ in range(32))))
        print((time.process_time() - cpu) / done * 1e6)

uvloop.run(main(*sys.argv[1:]))
"""


@group("https")
def https(rig):
    """A call to an https app, against httpx making the same request with no door around it."""
    authority, trusted, pem = trustme.CA(), rig.path("ca.pem"), rig.path("app.pem")
    authority.cert_pem.write_to_path(trusted)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    (app,) = http_apps(rig, 1, pem=str(pem))
    app.entry = {"url": app.url.replace("http:", "https:")}
    door = fronts.door(rig, [app], env=[f"SSL_CERT_FILE={trusted}"])

    def bare():
        command = [sys.executable, "-c", _BARE_HTTPX, app.entry["url"], trusted, payloads.tool_names(app.name)[0]]
        run = subprocess.run(pinned(rig.front_core, command), cwd=ROOT, capture_output=True, text=True)
        if run.returncode:
            raise BenchError(f"httpx failed: {run.stderr}")
        return {"cpu_us": float(run.stdout)}

    got = rig.interleave(door=Calls(rig, door), bare=bare)
    yield Row("CPU for a call to an https app", got["door"]["cpu_us"], "µs", "bare httpx", got["bare"]["cpu_us"], 1.2)

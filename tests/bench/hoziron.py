"""What hoziron adds to an agent run and to a workflow step. Importing this module adds the group."""

import json
import statistics
import time
from datetime import datetime
from types import SimpleNamespace

from tests.bench import BenchError, client, fronts, payloads
from tests.bench.fleet import http_apps
from tests.bench.groups import group
from tests.bench.report import Row
from tests.bench.rig import ROOT
from tests.subsystems.hoziron.office import script, write_definitions
from tests.subsystems.hoziron.scripted import scripted_model

RUNS, STEPS, TARGET_MS = 10, 50, 30


def _door(rig, app, tool, model):
    directory = rig.path("hoziron")
    directory.mkdir()
    definitions = {
        "models": {"default": {"name": "scripted", "base_url": model.url}},
        "skills": {"one": {"tools": [tool]}},
        "competencies": {"one": {"prompt": "Use the tool.", "skills": ["one"]}},
        "agents": {"model": {"competencies": ["one"]}, "tool": {"tool": tool}},
        "workflows": {"chain": {"steps": [{"name": f"step{n}", "tool": tool} for n in range(STEPS)]}},
    }
    run = ["python", "-m", "subsystems.hoziron", str(write_definitions(directory, definitions))]
    hoziron = SimpleNamespace(name="hoziron", entry={"run": run, "delegate": True, "env": {"PYTHONPATH": str(ROOT)}})
    return fronts.door(rig, [app, hoziron], audit={"enabled": True})


def _median_ms(once):
    def timed():
        started = time.perf_counter()
        once()
        return (time.perf_counter() - started) * 1e3

    return statistics.median(timed() for _ in range(RUNS))


@group("hoziron")
def agent_and_step_overhead(rig):
    """Elapsed time of an agent run and of a workflow step, less that of their model and tool calls. Audit is on."""
    (app,) = http_apps(rig, 1)
    tool, model = payloads.tool_names(app.name)[0], rig.enter_context(scripted_model())
    port = _door(rig, app, tool, model).port
    door, to_model = rig.enter_context(client.Connection(port)), rig.enter_context(client.Connection(model.server_port))
    message = script({"tool": tool, "arguments": {}}, {"say": "Done."})

    def call(name, **arguments):
        _, body = door.post(*client.modern("tools/call", {"name": name, "arguments": arguments}, 1))
        result = json.loads(body).get("result")
        if not result or result.get("isError"):
            raise BenchError(f"{name} failed: {body[:300]!r}")
        return result.get("structuredContent")

    def ask_model():
        to_model.request("POST", "/chat/completions", json.dumps({"messages": [{"role": "user", "content": message}]}))
        to_model.getresponse().read()

    def agent(name, model_requests):
        def run():
            if call("hoziron_agent", agent=name, message=message)["tools_called"] != [tool]:
                raise BenchError(f"the {name} agent did not call its tool")

        return lambda: {"ms": _median_ms(run) - _median_ms(lambda: call(tool)) - model_requests * _median_ms(ask_model)}

    def workflow():
        run_id = call("hoziron_workflow", action="start", workflow="chain")["run_id"]
        while (run := call("hoziron_workflow", action="status", run_id=run_id)["run"])["state"] == "running":
            time.sleep(0.2)
        if run["error"]:
            raise BenchError(run["error"])
        elapsed = datetime.fromisoformat(run["finished_at"]) - datetime.fromisoformat(run["started_at"])
        return {"ms": elapsed.total_seconds() * 1e3 / STEPS - _median_ms(lambda: call(tool))}

    got = rig.interleave(model=agent("model", 2), tool=agent("tool", 0), step=workflow)
    for name, measure in {
        "model": "Overhead of a model agent's run, with two model requests and a tool call",
        "tool": "Overhead of a tool agent's run",
        "step": "Overhead of a workflow step",
    }.items():
        yield Row(measure, got[name]["ms"], "ms", at_most=TARGET_MS)

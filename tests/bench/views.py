"""The `views` group: how small the lists of views are, and what their tools cost."""

import importlib.util
import json
import time

from tests.bench import BenchError, client, fronts, payloads
from tests.bench.fleet import http_apps
from tests.bench.groups import group
from tests.bench.load import Calls, _result, _timed_lists
from tests.bench.report import Row
from tests.bench.rig import Samples

APPS = 116
MODEL = "Xenova/all-MiniLM-L6-v2"


def _carried(mode):
    def speak(method, params, request_id):
        name, arguments = params["name"], params["arguments"]
        if mode == "grouped":
            params = {"name": name.partition("_")[0], "arguments": {"op": name, "input": arguments}}
        else:
            params = {"name": "call_tool", "arguments": {"name": name, "arguments": arguments}}
        return client.modern(method, params, request_id)

    return speak


def _calls_on(rig, door, view, apps):
    calls = Calls(rig, door, apps, speak=_carried(view))
    calls.requests.write_bytes(calls.requests.read_bytes().replace(b"POST /mcp ", f"POST /mcp/{view} ".encode()))
    return calls


class Asks:
    """One request to a view, again and again. Each must ask every app once, and give a result that `is_right`."""

    def __init__(self, rig, door, view, method, params, is_right):
        self.rig, self.door, self.path, self.is_right = rig, door, f"{client.PATH}/{view}", is_right
        self.headers, self.body = client.modern(method, params, 1)

    def __call__(self):
        with client.Connection(self.door.port) as connection:
            return _timed_lists(self.rig, self.door.apps, lambda: self._ask(connection))

    def _ask(self, connection):
        cpu_before, start = self.door.process.cpu_seconds(), time.perf_counter()
        connection.request("POST", self.path, self.body, self.headers)
        body = connection.getresponse().read()
        elapsed = time.perf_counter() - start
        if not self.is_right(_result(body, 1)):
            raise BenchError(f"{self.path} answered {body[:300]!r}")
        cpu = self.door.process.cpu_seconds() - cpu_before
        return {"ms": elapsed * 1e3, "cpu_ms": cpu * 1e3, "bytes": len(body)}


def _lists(rig, door, view, names):
    return Asks(rig, door, view, "tools/list", {}, lambda result: [tool["name"] for tool in result["tools"]] == names)


def _searches(rig, door, view):
    def is_right(result):
        found = result["structuredContent"]["tools"]
        return len(result["content"]) == 1 and len(found) == 5 and found[0]["name"] == "app077_archive_records"

    params = {"name": "search_tools", "arguments": {"query": "archive the old records that app077 keeps"}}
    return Asks(rig, door, view, "tools/call", params, is_right)


def _model_is_ready(door):
    headers, body = client.modern("tools/call", {"name": "search_tools", "arguments": {"query": "records"}}, 1)
    with client.Connection(door.port) as connection:
        connection.request("POST", f"{client.PATH}/model", body, headers)
        return len(json.load(connection.getresponse())["result"]["content"]) == 1


@group("views")
def views(rig):
    """Grouped and search views of 1,160 tools: their lists' sizes, a search, and a call in each."""
    apps, modes = http_apps(rig, APPS), {mode: {"mode": mode} for mode in ("grouped", "search")}
    has_model = importlib.util.find_spec("onnxruntime") is not None
    model = {"model": {"mode": "search", "embedding_model": MODEL}} if has_model else {}
    door = fronts.door(rig, apps, views=modes | model)
    searches = {"by words": _searches(rig, door, "search")}
    if has_model:
        door.process.wait_until(lambda: _model_is_ready(door), timeout=300)
        searches["with the embedding model"] = _searches(rig, door, "model")
    got = rig.interleave(
        flat=_lists(rig, door, "", [name for app in apps for name in payloads.tool_names(app.name)]),
        grouped=_lists(rig, door, "grouped", [*(app.name for app in apps), "describe"]),
        search=_lists(rig, door, "search", ["search_tools", "describe", "call_tool"]),
        **searches,
    )
    flat = got["flat"]
    yield Row("The `grouped` list of 1,160 tools", got["grouped"]["bytes"], "B", "flat", flat["bytes"], at_most=0.1)
    yield Row("The `search` list of 1,160 tools", got["search"]["bytes"], "B", at_most=3000)
    for how in searches:
        yield Row(f"A search {how}", got[how]["ms"], "ms", "one list", flat["ms"])
        beyond = Samples(search - listed for search, listed in zip(got[how]["ms"], flat["ms"], strict=True))
        yield Row("What that search takes beyond one list", beyond, "ms", at_most=2)
        yield Row("CPU for that search", got[how]["cpu_ms"], "ms", "one list", flat["cpu_ms"])
    got = rig.interleave(flat=Calls(rig, door, apps), **{mode: _calls_on(rig, door, mode, apps) for mode in modes})
    for mode in modes:
        yield Row(f"CPU for a call in a `{mode}` view", got[mode]["cpu_us"], "µs", "flat", got["flat"]["cpu_us"])

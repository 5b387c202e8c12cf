"""Finding an app's era, with the reactions of real servers."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.door import ANSWERED, UNAVAILABLE, events, eventually
from tests.federation.reading import listening, outages
from tests.puppet import moves, tool

HANDSHAKE = ["server/discover", "initialize", "notifications/initialized", "tools/list"]


def test_stdio_apps_are_met_whatever_they_make_of_the_probe(puppet, door_for):
    apps = {name: puppet(name, transport="stdio", era="legacy") for name in ("npm", "python", "old", "mute", "slow")}
    apps["locked"] = locked = puppet("locked", transport="stdio")

    def complain(request):
        request.connection.stderr(b"validation error\n" * 400)
        request.error(-32602, "Invalid request parameters")

    def exit_after_a_probe(request):
        probed = request.connection is apps["old"].received("server/discover")[0].connection
        return request.connection.exit() if probed else apps["old"].behave(request)

    def after_initialize(app):
        return lambda request: eventually(lambda: app.received("initialize")) and app.behave(request)

    apps["python"].on["server/discover"] = complain
    apps["mute"].on["server/discover"] = moves.hang
    apps["old"].on = {"server/discover": moves.hang, "initialize": exit_after_a_probe}
    apps["slow"].on["server/discover"] = after_initialize(apps["slow"])
    locked.on["server/discover"] = after_initialize(locked)
    door = door_for({name: app.config for name, app in apps.items()})
    assert door.names() == list(apps)
    assert {name: len(app.processes) for name, app in apps.items()} == dict.fromkeys(apps, 1) | {"old": 2}
    assert apps["npm"].methods == apps["python"].methods == HANDSHAKE
    spoken_to_as_modern = [name for name, app in apps.items() if app.received("tools/list")[0].meta]
    assert spoken_to_as_modern == ["locked"]


def test_http_apps_that_refuse_the_probe_are_legacy(puppet, door_for):
    refusals = {
        "python": moves.error(-32600, status=400, id="server-error", headers={"Mcp-Session-Id": "not-a-session"}),
        "typescript": moves.error(-32000, status=400, id=None),
        "stateless": moves.error(-32601),
        "plain": moves.status(400, b"Bad Request"),
        "older versions only": moves.result({"supportedVersions": ["2025-06-18"], "capabilities": {}}),
    }
    apps = {name: puppet(name, era="legacy") for name in refusals}
    for name, app in apps.items():
        app.on["server/discover"] = refusals[name]
    assert door_for({name: app.config for name, app in apps.items()}).names() == list(apps)
    assert {request.headers.get("mcp-session-id") for request in apps["python"].received("initialize")} == {None}


def test_a_401_429_or_5xx_says_nothing_about_the_era(puppet, door_for):
    apps = {str(status): puppet(str(status)) for status in (401, 429, 500, 503)}
    for status, app in apps.items():
        app.on["*"] = moves.error(-32000, status=int(status))
    door = door_for({name: app.config for name, app in apps.items()})
    assert outages(door.list()).keys() == apps.keys()
    for app in apps.values():
        app.on.clear()
    assert door.names() == list(apps)
    assert [app.received("initialize") for app in apps.values()] == [[]] * 4


def test_an_app_that_comes_back_in_another_era_is_probed_again(puppet, door_for):
    apps = {way: puppet(way, transport=way, era="legacy") for way in ("unix", "stdio")}
    door = door_for({way: app.config for way, app in apps.items()})
    assert door.names() == list(apps)
    apps["unix"].on["tools/list"] = lambda r: apps["unix"].behave(r) if r.meta else r.error(-32022, status=400)
    for starts, era in enumerate(("modern", "legacy"), 2):
        for app in apps.values():
            app.era = era
        apps["stdio"].processes[-1].exit()
        eventually(lambda starts=starts: len(apps["stdio"].processes) == starts and door.names() == list(apps))
        assert [bool(app.received("tools/list")[-1].meta) for app in apps.values()] == [era == "modern"] * 2
        apps["unix"].on.clear()


def test_zap_apps_need_no_handshake_and_one_with_no_route_has_no_tools(puppet, door_for):
    legacy, toolless = puppet("t", transport="zap", era="legacy"), puppet(transport="zap")
    toolless.on["*"] = moves.status(404, b"Not Found")
    listed = door_for({"legacy": legacy.config, "toolless": toolless.config}).list()
    assert listed["_meta"][ANSWERED] == {"legacy": 1, "toolless": 0}
    assert legacy.received("initialize") == toolless.received("initialize") == []


@pytest.mark.parametrize("revision", ["2024-11-05", "2025-03-26", "2025-11-25"])
def test_a_legacy_app_gets_the_version_that_it_negotiated(puppet, door_for, revision):
    app = puppet("t", era="legacy", transport="tcp")
    app.revision = revision
    assert door_for({"app": app.config}).call("t")["resultType"] == "complete"
    assert app.received("tools/call")[0].headers["mcp-protocol-version"] == revision


def test_a_forgotten_session_costs_one_handshake_however_many_calls_learn_of_it(puppet, door_for):
    app = puppet("t", era="legacy")
    door = door_for({"app": app.config})
    door.list()
    app.sessions.clear()
    app.requests.clear()
    together = threading.Barrier(5, timeout=30)

    def refuse_together(request):
        if request.headers["mcp-session-id"] not in app.sessions:
            together.wait()
        return app.behave(request)

    app.on["tools/call"] = refuse_together
    with ThreadPoolExecutor(5) as pool:
        results = list(pool.map(lambda number: door.call("t", {"n": number}), range(5)))
    assert [result["structuredContent"]["arguments"]["n"] for result in results] == list(range(5))
    assert len(app.received("initialize")) == 1

    app.requests.clear()
    app.on["tools/call"] = moves.status(404)
    assert door.call("t")["isError"] is True
    assert len(app.received("initialize")) == 1


def test_a_405_to_the_get_stream_is_accepted_once(puppet, door_for):
    app, restless = puppet("t", era="legacy"), puppet(era="legacy")
    app.capabilities = restless.capabilities = {"tools": {"listChanged": True}}
    restless.on["GET"] = lambda request: request.stream([b":\n\n"])
    door = door_for({"app": app.config, "restless": restless.config})
    with listening(door) as stream:
        heard = events(stream.iter_lines())
        next(heard)
        eventually(lambda: len(restless.received("GET")) >= 4)  # so long has the door had to try again
        assert UNAVAILABLE not in door.list()["_meta"]
    assert len(app.received("GET")) == 1


def test_a_shared_legacy_stdio_app_is_told_of_no_client_capability(puppet, door_for):
    app = puppet("t", transport="stdio", era="legacy")
    door_for({"app": app.config}).client(capabilities={"roots": {}, "sampling": {}, "elicitation": {}}).call("t")
    assert [request.params["capabilities"] for request in app.received("initialize")] == [{}]


def test_the_redirect_between_two_spellings_of_the_path_is_followed_and_no_other(puppet, door_for):
    app, mover, elsewhere = (puppet(tool(name), transport="tcp") for name in ("t", "m", "e"))
    redirect = moves.status(307, headers={"Location": app.config["url"]})
    app.on["*"] = lambda request: app.behave(request) if request.target == "/mcp" else redirect(request)
    mover.on["*"] = moves.status(307, headers={"Location": elsewhere.config["url"]})
    door = door_for({"app": {"url": app.config["url"] + "/"}, "mover": mover.config})
    assert (door.names(), outages(door.list()), elsewhere.requests) == (["t"], {"mover": "refused"}, [])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_an_app_that_is_killed_during_the_probe_is_probed_again(puppet, door_for, number):
    app = puppet("t", transport="stdio")

    def killed_the_first_time(request):
        if request.connection is not app.processes[0]:
            return app.behave(request)
        return os.kill(request.connection.pid, number)

    app.on["server/discover"] = killed_the_first_time
    assert eventually(door_for({"app": app.config}).names) == ["t"]
    assert app.methods == ["server/discover", "server/discover", "tools/list"]

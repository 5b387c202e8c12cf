"""`serve --workers 2`: each test speaks to both workers by name."""

import signal
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, chdir

import httpx
import psutil
import pytest
import trustme

from tests.door import ANSWERED, UNAVAILABLE, Client, eventually, write_config
from tests.protocol.agent import LEGACY
from tests.protocol.apps import specimen
from tests.protocol.wires import HttpWire
from tests.puppet import moves, text
from tests.puppet.process import alive
from tests.scale.callers import KEYS, Load, new_key, recorded_calls, status_of
from tests.scale.crew import frozen

MAY_HAVE_RUN = "fleetdoor/mayHaveRun"


def clients(door, key=None):
    return [Client(url, key=key) for url in door.urls]


@pytest.fixture
def pool():
    threads = ThreadPoolExecutor(8)
    yield threads
    threads.shutdown(wait=False)  # a call that is left ends with the door


def connections(door):
    return [sum(bool(each.raddr) for each in worker.net_connections()) for worker in door.workers]


def test_a_burst_of_connections_is_spread_over_the_workers(crew_for):
    door = crew_for({})
    with ExitStack() as stack:
        with frozen(*door.workers):  # so that the whole burst waits for whoever wakes first
            with pytest.raises(httpx.ReadTimeout):  # for longer than one would wait for the other
                httpx.get(door.url, timeout=0.5)
            for _ in range(100):
                stack.enter_context(socket.create_connection(("127.0.0.1", httpx.URL(door.url).port)))
        eventually(lambda: sum(connections(door)) == 100)
        assert min(connections(door)) >= 40


def test_a_connection_reaches_the_worker_that_was_chosen(crew_for):
    door = crew_for({})
    kept = [Client(door.urls[number]) for number in (0, 1, 1, 0, 1, 1)]
    assert [client.names() for client in kept] == [[]] * 6
    assert connections(door) == [2, 4]


def test_workers_share_one_copy_of_each_started_app(puppet, crew_for, pool):
    apps = {
        "pipes": puppet("a", transport="stdio"),
        "old": puppet("b", transport="stdio", era="legacy"),
        "socket": puppet("c", launched=True),
        "sessions": puppet("d", launched=True, era="legacy"),
        "zap": puppet("e", launched=True, transport="zap"),
    }
    door = crew_for({name: app.config | {"lazy": True} for name, app in apps.items()})
    assert [app.processes for app in apps.values()] == [[]] * 5
    assert list(pool.map(Client.names, clients(door) + clients(door))) == [list("abcde")] * 4
    for client in clients(door):
        for name in "abcde":
            assert client.call(name, {"n": 1})["structuredContent"] == {"name": name, "arguments": {"n": 1}}
    parents = {name: [psutil.Process(each.pid).ppid() for each in app.processes] for name, app in apps.items()}
    assert parents == {name: [door.process.pid] for name in apps}
    assert len({request.headers["mcp-session-id"] for request in apps["sessions"].received("tools/call")}) == 1


@pytest.mark.parametrize("transport", ["stdio", "unix"])
def test_an_app_that_dies_is_named_on_each_worker_and_comes_back_once(puppet, crew_for, transport):
    app = puppet("echo", transport=transport, launched=True)
    door = crew_for({"app": app.config})
    both = clients(door)
    assert [client.names() for client in both] == [["echo"]] * 2
    app.on_start = hold = moves.Hold()
    app.on["tools/call"] = lambda request: app.processes[0].exit()
    assert both[0].call("echo")["_meta"][MAY_HAVE_RUN] is True
    hold.wait_reached()
    for client in both:
        assert [entry["reason"] for entry in client.list()["_meta"][UNAVAILABLE]] == ["exited"]
        assert client.call("echo")["_meta"][MAY_HAVE_RUN] is False
    app.on.clear()
    hold.release()
    eventually(lambda: all(client.names() == ["echo"] for client in both))
    assert len(app.processes) == 2


def test_the_rate_and_the_audit_chain_are_exact(puppet, crew_for, pool):
    door = crew_for({"app": puppet("echo").config}, auth=KEYS, limits={"rate_limit_rpm": 6})
    callers = [new_key(door) for _ in range(5)]
    for name, key in callers:
        statuses = list(pool.map(status_of, clients(door, key) * 8))
        assert sorted(statuses) == [200] * 6 + [429] * 10
        assert recorded_calls(door, name) == ["ok"] * 6


def test_every_call_under_load_is_in_one_chain(puppet, crew_for):
    door = crew_for({"app": puppet("echo").config}, auth=KEYS)
    name, key = new_key(door)
    with Load().on(door.urls * 3, key) as load:
        load.answered_more(300)
    assert load.failed == []
    assert recorded_calls(door, name) == ["ok"] * len(load.answered)
    door.stop()
    system = door.command("audit", "--category", "system_event").stdout
    assert (system.count("door_start"), system.count("door_stop")) == (1, 1)


def test_a_key_is_revoked_on_both_workers(puppet, crew_for):
    door = crew_for({"app": puppet("echo").config}, auth=KEYS)
    name, key = new_key(door)
    both = clients(door, key)
    assert list(map(status_of, both)) == [200, 200]
    door.command("keys", "revoke", name)
    eventually(lambda: list(map(status_of, both)) == [401, 401])


def test_calls_in_flight_are_counted_together_and_a_dead_workers_are_struck_out(puppet, crew_for, pool):
    app = puppet("echo", transport="stdio")
    door = crew_for({"app": app.config}, limits={"max_calls_per_caller": 2})
    first, second = clients(door)
    app.on["tools/call"] = hold = moves.Hold(app.behave)
    doomed = pool.submit(status_of, first, of="first")
    hold.wait_reached()
    spared = pool.submit(status_of, second)
    eventually(lambda: len(app.received("tools/call")) == 2)
    assert list(map(status_of, clients(door))) == [429, 429]

    door.replace(0)
    assert isinstance(doomed.exception(20), httpx.TransportError)
    cancelled = eventually(lambda: app.received("notifications/cancelled"))
    assert [each.params["requestId"] for each in cancelled] == [app.received("tools/call")[0].id]
    later = pool.submit(status_of, clients(door)[0])
    eventually(lambda: len(app.received("tools/call")) == 3)
    assert list(map(status_of, clients(door))) == [429, 429]
    hold.release()
    assert (spared.result(20), later.result(20), len(app.processes)) == (200, 200, 1)


def test_a_legacy_session_outlives_the_worker_that_opened_it(crew_for, connect):
    door = crew_for({"specimen": specimen()})
    agent = connect(HttpWire(door.urls[:1]), LEGACY)
    agent.set_level("error")
    door.replace(0)
    agent.call("chatter", {"levels": ["info", "error"]})
    assert [each["level"] for each in agent.heard("notifications/message")] == ["error"]


def test_the_bound_on_an_apps_calls_holds_across_workers(puppet, crew_for, pool):
    app = puppet("echo")
    door = crew_for({"app": app.config}, limits={"max_calls_per_app": 8})
    assert [client.names() for client in clients(door)] == [["echo"]] * 2
    app.on["tools/call"] = hold = moves.Hold(app.behave)
    held = [pool.submit(status_of, client) for client in clients(door) * 4]
    eventually(lambda: len(app.received("tools/call")) == 8)
    app.on.clear()
    refused = [client.call("echo").get("_meta", {}).get(UNAVAILABLE, [{}])[0].get("reason") for client in clients(door)]
    hold.release()
    assert (refused, [each.result(20) for each in held]) == (["overloaded"] * 2, [200] * 8)


def test_a_reload_reaches_both_workers_and_spares_calls_in_flight(puppet, crew_for, pool):
    kept, leaving, new = puppet("a", transport="stdio"), puppet("b", launched=True), puppet("c", launched=True)
    door = crew_for({"kept": kept.config, "leaving": leaving.config})
    both = clients(door)
    leaving.on["tools/call"] = hold = moves.Hold(leaving.behave)
    in_flight = pool.submit(clients(door)[1].call, "b")
    hold.wait_reached()
    write_config(door.directory, {"kept": kept.config, "new": new.config})
    eventually(lambda: [client.list()["_meta"][ANSWERED] for client in both] == [{"kept": 1, "new": 1}] * 2)
    hold.release()
    assert in_flight.result(20)["structuredContent"]["name"] == "b"
    eventually(leaving.processes[0].closed.is_set)
    door.replace(0)
    assert clients(door)[0].names() == ["a", "c"]
    assert [len(app.processes) for app in (kept, leaving, new)] == [1, 1, 1]


def test_an_app_rests_only_when_no_worker_uses_it(puppet, crew_for, pool):
    busy, witness = puppet("busy", launched=True), puppet("witness", launched=True)
    door = crew_for(
        {"busy": busy.config | {"idle_timeout": 0.3}, "witness": witness.config | {"idle_timeout": 0.9, "lazy": True}}
    )
    both = clients(door)
    busy.on["tools/call"] = hold = moves.Hold(busy.behave)
    in_flight = pool.submit(both[1].call, "busy")
    hold.wait_reached()
    eventually(witness.processes[-1].closed.is_set)
    assert not busy.processes[-1].closed.is_set()
    hold.release()
    assert "isError" not in in_flight.result(20)
    for client in both:
        eventually(busy.processes[-1].closed.is_set)
        assert client.call("busy")["structuredContent"]["name"] == "busy"


def test_readiness_waits_for_first_starts_and_a_drain_for_calls(puppet, crew_for, pool):
    piped, direct = puppet("piped", transport="stdio"), puppet("direct", launched=True)
    piped.on_start = start = moves.Hold()
    door = crew_for({"piped": piped.config, "direct": direct.config})
    both = clients(door)

    def readiness():
        return [client.http.get(httpx.URL(client.url).join("/readyz")).status_code for client in both]

    assert readiness() == [503, 503]
    start.release()
    eventually(lambda: readiness() == [200, 200])
    holds = [app.on.setdefault("tools/call", moves.Hold(app.behave)) for app in (piped, direct)]
    calls = [pool.submit(client.call, name) for client, name in zip(clients(door), ("piped", "direct"), strict=True)]
    for hold in holds:
        hold.wait_reached()
    door.process.send_signal(signal.SIGTERM)
    eventually(lambda: readiness() == [503, 503])
    assert [status_of(client, "piped") for client in both] == [503, 503]
    for hold in holds:
        hold.release()
    assert [call.result(20)["structuredContent"]["name"] for call in calls] == ["piped", "direct"]
    assert door.process.wait(20) == 0
    assert not any(map(alive, door.workers))
    eventually(lambda: piped.processes[0].closed.is_set() and direct.processes[0].closed.is_set())


@pytest.mark.parametrize("end", ["drain_timeout", "second signal", "kill -9"])
def test_calls_that_the_parents_end_cuts_short_say_so_and_nothing_stays_behind(puppet, crew_for, pool, end):
    piped, direct = puppet("piped", transport="stdio"), puppet("direct", launched=True)
    server = {"drain_timeout": 0.3 if end == "drain_timeout" else 60}
    door = crew_for({"piped": piped.config, "direct": direct.config}, server=server)
    piped.on["tools/call"] = direct.on["tools/call"] = moves.hang
    calls = [pool.submit(client.call, name) for client, name in zip(clients(door), ("piped", "direct"), strict=True)]
    eventually(lambda: piped.received("tools/call") and direct.received("tools/call"))
    family = psutil.Process(door.process.pid).children(recursive=True)
    door.process.send_signal(signal.SIGKILL if end == "kill -9" else signal.SIGTERM)
    if end == "second signal":
        eventually(lambda: door.logged("draining"))
        door.process.send_signal(signal.SIGTERM)
    assert [call.result(20)["_meta"][MAY_HAVE_RUN] for call in calls] == [True, True]
    assert door.process.wait(20) == (-signal.SIGKILL if end == "kill -9" else 0)
    eventually(lambda: not any(map(alive, family)))


def test_each_worker_serves_tls(puppet, crew_for, tmp_path):
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "door.pem")
    door = crew_for({"app": puppet("echo").config}, server={"tls": {"cert": "door.pem", "key": "door.pem"}})
    for number in (0, 1):
        with door.only(number), httpx.Client(verify=trust, trust_env=False) as http:
            with pytest.raises(httpx.TransportError):
                http.get(door.origin + "/healthz")
            assert http.get(door.origin.replace("http:", "https:") + "/healthz").json() == {"status": "alive"}


def test_workers_serve_a_unix_socket_and_metrics_count_them_all(puppet, crew_for, tmp_path):
    door = crew_for({"app": puppet("echo").config}, server={"listen": "unix:door.sock"})
    with chdir(tmp_path), ExitStack() as stack:
        both = [Client("http://localhost/mcp") for _ in door.workers]
        for number, client in enumerate(both):
            client.http = stack.enter_context(httpx.Client(transport=httpx.HTTPTransport(uds="door.sock"), timeout=20))
            with door.only(number):
                client.http.get("http://localhost/healthz")
        assert list(map(status_of, both)) == [200, 200]
        counted = 'fleetdoor_calls_total{app="app",outcome="ok"} 2.0'
        eventually(lambda: all(counted in client.http.get("http://localhost/metrics").text for client in both))


def test_an_app_acts_for_a_caller_that_came_through_either_worker(puppet, crew_for):
    agent, files = puppet("act", launched=True), puppet("read")
    door = crew_for({"agent": agent.config | {"delegate": True}, "files": files.config}, auth=KEYS)

    def act(request):
        inner = Client("http://localhost/v1/mcp", key=request.headers["x-fleetdoor-token"])
        transport = httpx.HTTPTransport(uds=agent.processes[0].env["FLEETDOOR_DOOR"])
        with httpx.Client(transport=transport, headers=inner.http.headers) as inner.http:
            return text(inner.call("read")["structuredContent"]["name"])

    agent.on["tools/call"] = act
    name, key = new_key(door)
    assert [client.call("act")["content"][0]["text"] for client in clients(door, key)] == ["read"] * 2
    assert [request.headers["x-user-id"] for request in files.received("tools/call")] == [name] * 2
    assert recorded_calls(door, name) == ["ok"] * 4


def test_each_worker_serves_an_apps_http_prefix(puppet, crew_for):
    app = puppet("echo", launched=True)
    app.on["GET"] = moves.status(200, b"the page")
    door = crew_for({"app": app.config | {"http_prefix": "/v1/pages", "lazy": True}})
    pages = [httpx.get(httpx.URL(url).join("/v1/pages/1"), trust_env=False, timeout=30) for url in door.urls]
    assert [(page.status_code, page.text) for page in pages] == [(200, "the page")] * 2
    assert len(app.processes) == 1


def test_a_name_keeps_its_owner_on_a_worker_that_the_caller_has_not_met(puppet, crew_for):
    owner, namesake = puppet(), puppet("echo")
    door = crew_for({"owner": owner.config, "namesake": namesake.config})
    first, second = clients(door)
    assert first.list()["_meta"][ANSWERED] == {"owner": 0, "namesake": 1}
    owner.reset("echo")  # it would win a fresh list, which this caller has not seen
    second.call("echo")
    assert [len(app.received("tools/call")) for app in (owner, namesake)] == [0, 1]

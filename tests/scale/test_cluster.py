"""Two replicas on real Valkey and PostgreSQL, while everything is up."""

import re
import subprocess
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.door import MODERN, ROOT, Client, eventually
from tests.protocol.agent import LEGACY, accepted
from tests.protocol.apps import specimen
from tests.protocol.asking import elicitation, pause
from tests.protocol.wires import HttpWire
from tests.puppet import moves, text
from tests.scale.callers import KEYS, Load, new_key, recorded_calls, status_of
from tests.scale.crew import Crew
from tests.subsystems.hoziron.office import ended, start

pytestmark = pytest.mark.outside


def test_replicas_share_keys_one_allowance_and_one_chain(puppet, replicas_for):
    doors = replicas_for({"app": puppet("echo").config}, auth=KEYS, limits={"rate_limit_rpm": 6})
    key = doors[0].command("keys", "create", "ann", "--role", "service").stdout.strip()
    both = [door.client(key=key) for door in doors]
    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(status_of, both * 8)) == [200] * 6 + [429] * 10
    assert 1 <= int(both[1].post("tools/list").headers["retry-after"]) <= 10
    assert recorded_calls(doors[1], "ann") == ["ok"] * 6
    assert doors[1].command("keys", "revoke", "ann").returncode == 0
    eventually(lambda: list(map(status_of, both)) == [401, 401])
    assert doors[0].command("audit", "verify").returncode == 0
    assert [list((door.directory / "state").glob("*.db")) for door in doors] == [[], []]


def test_a_pii_token_is_restored_by_the_other_replica(puppet, replicas_for):
    app = puppet("echo")
    doors = replicas_for({"app": app.config}, auth=KEYS)
    _, key = new_key(doors[0], "developer")
    app.on["tools/call"] = lambda request: text("ann@example.com")
    token = doors[0].client(key=key).call("echo")["content"][0]["text"]
    assert not re.search("ann@example", token)
    assert doors[1].client(key=key).call("echo", {"to": token})["content"][0]["text"] == token
    assert app.received("tools/call")[1].params["arguments"] == {"to": "ann@example.com"}


@pytest.mark.parametrize("era", [MODERN, LEGACY])
def test_a_ticket_works_once_on_any_replica_with_its_own_copy_of_the_app(replicas_for, connect, key, era):
    doors = replicas_for({"specimen": specimen(era)})
    one, two = map(connect, doors)
    assert one.data("whoami")["pid"] != two.data("whoami")["pid"]
    _, retry = pause(one, "ask", {"text": "go?", "key": key})
    assert two.result("tools/call", retry)["structuredContent"] == {"answers": [accepted("re: go?")]}
    assert [agent.error("tools/call", retry)["code"] for agent in (one, two)] == [-32602, -32602]
    assert (one.journal(key), two.journal(key)) == ((1, 1, 0), (0, 0, 0))


def test_a_draining_replica_finishes_a_call_that_another_handed_to_it(puppet, replicas_for, connect):
    app = puppet("ask")
    doors = replicas_for({"app": app.config})
    one, two = map(connect, doors)
    app.on["tools/call"] = moves.result({"resultType": "input_required", "inputRequests": {"q": elicitation("Well?")}})
    _, retry = pause(one, "ask")
    app.on["tools/call"] = hold = moves.Hold(app.behave)
    flight = two.start("tools/call", retry)
    hold.wait_reached()
    doors[0].process.terminate()
    with pytest.raises(subprocess.TimeoutExpired):
        doors[0].process.wait(1)
    hold.release()
    assert flight.reply()["result"].get("structuredContent") == {"name": "ask", "arguments": {}}
    assert doors[0].process.wait(20) == 0


@pytest.mark.parametrize("megabytes", [15, 48])
def test_a_result_crosses_between_replicas_or_is_refused_without_harm(puppet, replicas_for, connect, megabytes):
    app, words = puppet("ask"), "x" * (megabytes << 20)
    doors = replicas_for({"app": app.config})
    app.on["tools/call"] = moves.result({"resultType": "input_required", "inputRequests": {"q": elicitation("Well?")}})
    _, retry = pause(connect(doors[0]), "ask")
    app.on["tools/call"] = moves.result(text(words))
    said = doors[1].result("tools/call", retry)["content"][0]["text"]
    refusal = "too large to pass between replicas. The call may have run."
    assert (said == words, said.endswith(refusal)) == (megabytes == 15, megabytes == 48)
    assert ["redis is down" in door.output for door in doors] == [False, False]


def test_a_session_that_one_replica_ends_is_ended_on_the_other(puppet, replicas_for, connect):
    doors = replicas_for({"app": puppet("echo").config}, auth=KEYS)
    urls, keys = [door.url for door in doors], [new_key(doors[0])[1] for _ in range(2)]
    agent, stranger = (connect(HttpWire(urls, key), LEGACY) for key in keys)

    def statuses(who):
        flights = [who.start("ping") for _ in doors]
        return [flight.reply() and flight.status for flight in flights]

    stranger.session = agent.session
    assert (statuses(agent), statuses(stranger)) == ([200, 200], [404, 404])
    agent.wire.send(None, agent.headers, "DELETE").reply()
    assert statuses(agent) == [404, 404]


def test_workers_within_a_cluster(puppet, replicas_for, connect, key):
    piped = puppet("piped", transport="stdio")
    apps = {"specimen": specimen(LEGACY), "piped": piped.config}
    doors = replicas_for(apps, kind=Crew, auth=KEYS, limits={"rate_limit_rpm": 10**6})
    urls = [url for pair in zip(*(door.urls for door in doors), strict=True) for url in pair]
    name, secret = new_key(doors[0])
    for revision in (MODERN, LEGACY):
        agent = connect(HttpWire(urls, secret), revision)
        assert agent.data("ask", {"text": "go?", "rounds": 4}) == {"answers": [accepted("re: go?")] * 4}
        assert [agent.data("piped")["name"] for _ in urls] == ["piped"] * 4
    flight = agent.start_waiting(key)
    agent.cancel(flight)
    eventually(lambda: sorted(agent.journal(key) for _ in urls) == [(0, 0, 0)] * 2 + [(1, 0, 1)] * 2)
    assert len(piped.processes) == 2

    name, secret = new_key(doors[0])
    with Load().on(urls, secret) as load:
        load.answered_more(100)
    assert (load.failed, recorded_calls(doors[1], name)) == ([], ["ok"] * len(load.answered))


def test_a_large_allowance_is_never_exceeded(puppet, replicas_for):
    """Replicas then draw on it several requests at a time."""
    rpm = 4000
    doors = replicas_for({}, limits={"rate_limit_rpm": rpm})
    batch = [{"jsonrpc": "2.0", "id": number, "method": "tools/list"} for number in range(50)]
    both, passed, began = [Client(door.url) for door in doors], 0, time.monotonic()
    refusing = set()
    while len(refusing) < 2:
        for client in both:
            replies = client.http.post(client.url, json=batch).json()
            passed += sum("result" in reply for reply in replies)
            refusing |= {client for reply in replies if "error" in reply}
    assert rpm <= passed <= rpm + (time.monotonic() - began) * rpm / 60 + 1


def test_a_workflow_that_one_replica_ran_is_known_to_the_other(replicas_for):
    demo = tomllib.loads((ROOT / "subsystems/demo.toml").read_text())["apps"]
    doors = replicas_for({name: app | {"cwd": ROOT / "subsystems"} for name, app in demo.items()}, auth=KEYS)
    _, key = new_key(doors[0])
    one, two = (door.wait_ready().client(key=key) for door in doors)
    run = ended(two, start(one, "covered-claim", policy_number="POL-1004", notice_text="Dent"))
    assert (run["state"], run["output"]) == ("completed", {"policy_status": "lapsed"})

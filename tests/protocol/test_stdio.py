"""`fleetdoor stdio`, beyond the scenarios."""

import json

import psutil
import pytest

from tests.door import MODERN, eventually, fleetdoor, write_config
from tests.protocol.agent import LEGACY, silent
from tests.protocol.apps import specimen
from tests.protocol.wires import StdioWire
from tests.puppet.process import alive


def test_several_run_at_once_on_one_state_directory_each_as_a_local_admin(connect, tmp_path):
    write_config(tmp_path, {"app": specimen()}, auth={"mode": "keys"})
    agents = [connect(wire) for wire in [StdioWire(tmp_path) for _ in range(3)]]
    seen = [agent.data("whoami") for agent in agents]
    assert len({each["pid"] for each in seen}) == 3
    assert {each["headers"]["x-user-roles"] for each in seen} == {"admin"}
    agents[0].wire.close()
    assert [agent.data("whoami")["pid"] for agent in agents[1:]] == [each["pid"] for each in seen[1:]]
    for agent in agents[1:]:
        agent.wire.close()
    assert fleetdoor(tmp_path, "audit", "verify").returncode == 0


def test_the_end_of_stdin_stops_every_app(stdio_for):
    agent = stdio_for({"run": specimen(), "command": specimen(LEGACY, "stdio", interactive=True)})
    agent.result("tools/list")
    agent.listen({"toolsListChanged": True})
    family = psutil.Process(agent.wire.process.pid).children(recursive=True)
    assert len(family) >= 3
    agent.wire.close()
    eventually(lambda: not any(map(alive, family)))


def test_the_end_of_stdin_does_not_wait_for_an_answer_that_can_no_longer_come(stdio_for):
    agent = stdio_for({"app": specimen()}, LEGACY, server={"drain_timeout": 600})
    agent.answer = silent
    agent.start_call("ask")
    agent.wait_for(lambda: agent.questions)
    agent.wire.close()
    assert agent.wire.process.returncode == 0


def test_bad_lines_get_errors_and_piped_requests_are_answered_after_stdin_ends(puppet, tmp_path):
    write_config(tmp_path, {"app": puppet("t").config}, server={"max_body_size": 1000})

    def call(request_id, **arguments):
        params = {"name": "t", "arguments": arguments}
        return json.dumps({"jsonrpc": "2.0", "id": request_id, "method": "tools/call", "params": params})

    done = fleetdoor(
        tmp_path, "stdio", stdin="\n".join(["{oops", "", call(1, big="x" * 2000), call(2) + "\r", call(3)])
    )
    replies = [json.loads(line) for line in done.stdout.splitlines()]
    codes = {reply.get("id"): reply.get("error", {}).get("code") for reply in replies}
    assert (done.returncode, len(replies), codes) == (0, 4, {None: -32700, 1: -31413, 2: None, 3: None})


def test_a_batch_is_answered_on_one_line(stdio_for):
    agent = stdio_for({}, "2025-03-26")
    flight = agent.wire.send([{"jsonrpc": "2.0", "id": number, "method": "ping"} for number in (7, 8)], {})
    assert flight.reply() == [{"jsonrpc": "2.0", "id": number, "result": {}} for number in (7, 8)]


@pytest.mark.parametrize("revision", [MODERN, LEGACY])
def test_a_shared_app_is_told_the_clients_capabilities_without_its_roots(stdio_for, revision):
    agent = stdio_for({"app": specimen(LEGACY, "stdio")}, revision)
    assert agent.data("whoami")["capabilities"] == {"elicitation": {}, "sampling": {}}

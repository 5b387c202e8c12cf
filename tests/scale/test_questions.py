"""A legacy app's question waits in the parent, while the client that is asked has reached a worker."""

import pytest

from tests.door import eventually
from tests.protocol.agent import CANCELLED, LEGACY, silent
from tests.protocol.apps import specimen
from tests.protocol.asking import asks, finish, nth
from tests.protocol.wires import HttpWire
from tests.puppet import text


@pytest.fixture
def asked(puppet, crew_for, connect):
    """The app, the door, a legacy client with an open question, and its call."""
    app = puppet("t", era="legacy")
    app.on["tools/call"] = asks
    door = crew_for({"app": app.config})
    agent = connect(HttpWire(door.urls), LEGACY)  # the handshake takes one turn each, so the call goes to worker 0
    agent.answer = silent
    flight = agent.start_call("t")
    agent.wait_for(lambda: agent.questions)
    return app, door, agent, flight


@pytest.mark.parametrize("ending", ["cancelled on the other worker", "its worker dies"])
def test_a_call_that_ends_while_its_client_is_asked_is_cancelled_in_the_app(asked, ending):
    app, door, agent, flight = asked
    if ending == "its worker dies":
        door.workers[0].kill()
    else:
        agent.cancel(flight)
    assert nth(app, CANCELLED).params["requestId"] == nth(app, "tools/call").id


def test_the_client_gets_the_result_of_an_app_that_withdraws_its_question(asked):
    app, _, agent, flight = asked
    finish(nth(app, "tools/call"), {"method": CANCELLED, "params": {"requestId": "q"}})
    assert flight.reply()["result"] == text("done")
    assert [notice["requestId"] for notice in agent.heard(CANCELLED)] == [agent.questions[0]["id"]]


def test_a_call_that_passes_the_cap_on_rounds_is_cancelled_in_the_app(crew_for, connect, key):
    agent = connect(HttpWire(crew_for({"specimen": specimen(LEGACY)}).urls))
    agent.error("tools/call", {"name": "ask", "arguments": {"rounds": 1000, "key": key}})
    eventually(lambda: agent.journal(key) == (1, 0, 1))

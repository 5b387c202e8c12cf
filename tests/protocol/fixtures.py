"""To run the scenarios against other doors, such as two replicas, a module elsewhere needs only this:

from tests.protocol.fixtures import *
from tests.protocol.test_scenarios import *

@pytest.fixture(scope="module", params=[each for each in PAIRINGS if each.door == "http"], ids=str)
def pairing(request):
    return request.param

@pytest.fixture(scope="module")
def http_doors():
    return replicas  # as `one_door` below
"""

import secrets
from contextlib import ExitStack, contextmanager

import pytest

from tests.door import MODERN, Door, write_config
from tests.protocol.agent import Agent
from tests.protocol.apps import running_specimen
from tests.protocol.pairings import PAIRINGS
from tests.protocol.wires import HttpWire, StdioWire

__all__ = ["PAIRINGS", "agent", "audit_schema", "connect", "http_doors", "key", "paired", "pairing", "stdio_for"]


@pytest.fixture(scope="session")
def audit_schema(request):
    """Checks an agent's transcript. The schemas need Node, so this is for runs that include `outside` tests."""
    wanted = any(item.get_closest_marker("outside") for item in request.session.items)

    def audit(agent):
        if wanted:
            from tests.protocol.schemas import violations

            assert violations(agent.revision, agent.transcript) == []

    return audit


@contextmanager
def one_door(directory, apps, env):
    """Serves `apps` with no authentication, and gives the URLs that a client takes in turn."""
    write_config(directory, apps)
    door = Door(directory, env=env)
    try:
        yield [door.url]
    finally:
        door.stop()


@pytest.fixture(scope="module")
def http_doors():
    return one_door


@pytest.fixture(scope="module", params=PAIRINGS, ids=str)
def pairing(request):
    return request.param


@pytest.fixture(scope="module")
def paired(pairing, http_doors, tmp_path_factory):
    directory = tmp_path_factory.mktemp("pairing")
    with ExitStack() as stack:
        specimen = running_specimen(directory, pairing.app, pairing.transport, interactive=pairing.interactive)
        app, env = stack.enter_context(specimen)
        if pairing.door == "http":
            wire = HttpWire(stack.enter_context(http_doors(directory, {"specimen": app}, env)))
        else:
            write_config(directory, {"specimen": app})
            wire = StdioWire(directory, env)
        stack.callback(wire.close)
        yield Agent(wire, pairing.client).greet()


@pytest.fixture
def agent(paired, audit_schema):
    """The pairing's client, with a clean record."""
    paired.forget()
    yield paired
    audit_schema(paired)


@pytest.fixture
def key():
    """A key for the specimen's journal that no other test has."""
    return secrets.token_hex(6)


@pytest.fixture
def connect(audit_schema):
    """`connect(door or wire, revision, key=..., capabilities=...)` is a client that lives as long as the test."""
    with ExitStack() as stack:

        def start(door, revision=MODERN, *, key=None, capabilities=None):
            wire = HttpWire([door.url], key) if isinstance(door, Door) else door
            agent = Agent(wire, revision, capabilities)
            stack.callback(audit_schema, agent)
            stack.callback(wire.close)
            return agent.greet()

        yield start


@pytest.fixture
def stdio_for(connect, tmp_path):
    """`stdio_for(apps, revision, server={...})` is the client of a new `fleetdoor stdio`."""

    def start(apps, revision=MODERN, **sections):
        write_config(tmp_path, apps, **sections)
        return connect(StdioWire(tmp_path), revision)

    return start

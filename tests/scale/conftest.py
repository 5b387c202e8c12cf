from contextlib import ExitStack

import pytest

from tests.protocol.fixtures import audit_schema, connect, key  # noqa: F401
from tests.puppet.fixtures import *  # noqa: F403
from tests.scale.crew import crew_in
from tests.scale.replicas import replicas_in
from tests.scale.services import Postgres, Valkey, new_cluster


@pytest.fixture
def crew_for(tmp_path):
    """`crew_for(apps, server={...}, ...)` starts a door with two workers that lives as long as the test."""
    with ExitStack() as stack:
        yield lambda apps, **sections: stack.enter_context(crew_in(tmp_path, apps, **sections))


@pytest.fixture(scope="session")
def valkey():
    with Valkey() as service:
        yield service


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as service:
        yield service


@pytest.fixture
def cluster(valkey, postgres):
    yield new_cluster(valkey, postgres)
    for service in (valkey, postgres):
        if service.process.poll() is not None:  # a test that had killed it failed
            service.start()


@pytest.fixture
def replicas_for(cluster, tmp_path):
    with ExitStack() as stack:
        yield lambda apps, **options: stack.enter_context(replicas_in(tmp_path, apps, cluster, **options))

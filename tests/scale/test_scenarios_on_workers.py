"""The protocol's scenarios, with each message going to the other of two workers."""

from contextlib import contextmanager

import pytest

from tests.protocol.fixtures import *  # noqa: F403
from tests.protocol.test_scenarios import *  # noqa: F403
from tests.scale.crew import crew_in
from tests.scale.pairings import chosen

pytestmark = pytest.mark.outside


@pytest.fixture(scope="module", params=chosen("unix-json", "stdio"), ids=str)
def pairing(request):
    return request.param


@pytest.fixture(scope="module")
def http_doors():
    @contextmanager
    def two_workers(directory, apps, env):
        with crew_in(directory, apps, env) as door:
            yield door.urls

    return two_workers

"""The protocol's scenarios, through an nginx that gives each message to the other of two replicas.

The scenarios look at what one app remembers, so both replicas reach one copy of it. A stdio app cannot be shared so.
"""

import os
import subprocess
from contextlib import contextmanager

import pytest

from tests.door import eventually
from tests.protocol.fixtures import *  # noqa: F403
from tests.protocol.test_scenarios import *  # noqa: F403
from tests.scale.pairings import chosen
from tests.scale.replicas import balancer, replicas_in
from tests.scale.services import new_cluster

pytestmark = pytest.mark.outside


@pytest.fixture(scope="module", params=[each for each in chosen("unix-json") if each.transport != "stdio"], ids=str)
def pairing(request):
    return request.param


@contextmanager
def on_its_own(app, socket):
    if "run" not in app:
        yield app
        return
    with subprocess.Popen(app["run"], cwd=app["cwd"], env=os.environ | {"FLEETDOOR_SOCKET": str(socket)}) as process:
        try:
            eventually(socket.exists)
            yield {"socket": socket, "wire": app.get("wire", "http")}
        finally:
            process.kill()


@pytest.fixture(scope="module")
def http_doors(valkey, postgres):
    @contextmanager
    def two_replicas(directory, apps, env):
        [(name, app)] = apps.items()
        with (
            on_its_own(app, valkey.directory / f"{directory.name}.sock") as shared,  # a short path
            replicas_in(directory, {name: shared}, new_cluster(valkey, postgres), env) as doors,
            balancer(doors) as nginx,
        ):
            yield [nginx.url]

    return two_replicas

import pytest

from tests.door import UNAVAILABLE, eventually
from tests.puppet.fixtures import *  # noqa: F403


@pytest.fixture(scope="module")
def _trio(module_puppet, module_door_for):
    apps = {name: module_puppet() for name in ("zeta", "alpha", "mid")}
    return module_door_for({name: app.config for name, app in apps.items()}), *apps.values()


@pytest.fixture
def trio(_trio):
    """(door, zeta, alpha, mid): a shared door whose apps, in that order, are well and have listed z, a and m."""
    door, *apps = _trio
    for app, name in zip(apps, "zam", strict=True):
        app.reset(name)
    eventually(lambda: UNAVAILABLE not in door.list()["_meta"])
    for app in apps:
        app.requests.clear()
    return _trio

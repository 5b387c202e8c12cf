import pytest

from tests.door import Door, write_config
from tests.protocol.agent import LEGACY
from tests.protocol.apps import running_specimen, specimen
from tests.protocol.fixtures import *  # noqa: F403
from tests.puppet.fixtures import *  # noqa: F403


def _with_keys(door):
    names = ("ann", "bob")
    door.keys = {name: door.command("keys", "create", name, "--role", "service").stdout.strip() for name in names}
    assert all(door.keys.values())
    return door


@pytest.fixture
def keyed_door_for(door_for):
    """As `door_for`, with `door.keys` for the callers ann and bob."""
    return lambda apps, **sections: _with_keys(door_for(apps, auth={"mode": "keys"}, **sections))


@pytest.fixture(scope="session")
def specimens(tmp_path_factory):
    """A door with keys, and a specimen of each kind that can ask. An app's name and `_` prefix its tools."""
    directory = tmp_path_factory.mktemp("specimens")
    with running_specimen(directory, LEGACY, "old-sse") as (old, _):
        apps = {
            "modern": specimen(),
            "modernstdio": specimen(transport="stdio"),
            "legacy": specimen(LEGACY),
            "old": old,
            "shared": specimen(LEGACY, "stdio"),
            "interactive": specimen(LEGACY, "stdio", interactive=True),
        }
        apps = {name: app | {"prefix": f"{name}_"} for name, app in apps.items()}
        write_config(directory, apps, auth={"mode": "keys"})
        door = Door(directory)
        try:
            yield _with_keys(door).wait_ready()
        finally:
            door.stop()


@pytest.fixture
def caller(specimens, connect):
    """`caller("ann", revision)` is a new client of `specimens`."""
    return lambda name, *revision, **options: connect(specimens, *revision, key=specimens.keys[name], **options)

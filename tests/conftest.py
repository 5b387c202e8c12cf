from contextlib import ExitStack

import pytest

from tests.door import Door, write_config


@pytest.fixture
def anyio_backend():
    return "asyncio"


def _doors(tmp_path_factory):
    with ExitStack() as stack:

        def start(apps, *arguments, directory=None, env=None, **sections):
            directory = directory or tmp_path_factory.mktemp("door")
            write_config(directory, apps, **sections)
            door = Door(directory, *arguments, env=env)
            stack.callback(door.stop)
            return door

        yield start


@pytest.fixture
def door_for(tmp_path_factory):
    """`door_for(apps, server={...}, ...)` starts a door that lives as long as the test."""
    yield from _doors(tmp_path_factory)


@pytest.fixture(scope="module")
def module_door_for(tmp_path_factory):
    yield from _doors(tmp_path_factory)

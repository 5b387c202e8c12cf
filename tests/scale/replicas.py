"""Two replicas of one door, each with a directory of its own, as on two machines."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from tests.door import Door, write_config
from tests.scale.services import Nginx


@contextmanager
def replicas_in(directory, apps, cluster, env=None, *, kind=Door, **sections):
    """They start at the same moment, as they would in a deployment."""
    with ExitStack() as stack:

        def start(name):
            (directory / name).mkdir()
            write_config(directory / name, apps, cluster=cluster, **sections)
            door = kind(directory / name, env=env)
            stack.callback(door.stop)
            return door

        with ThreadPoolExecutor() as pool:
            doors = list(pool.map(start, ("one", "two")))
        yield doors


def balancer(doors):
    return Nginx([door.origin.removeprefix("http://") for door in doors])

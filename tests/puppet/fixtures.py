from contextlib import ExitStack

import pytest

from tests.puppet.app import Puppet

__all__ = ["module_puppet", "puppet"]


def _puppets():
    with ExitStack() as stack:
        yield lambda *tools, **options: stack.enter_context(Puppet(*tools, **options))


@pytest.fixture
def puppet():
    """`puppet("tool", ..., transport=..., era=...)` makes a `Puppet` that lives as long as the test."""
    yield from _puppets()


@pytest.fixture(scope="module")
def module_puppet():
    yield from _puppets()

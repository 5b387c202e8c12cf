import uuid

import pytest

from tests.subsystems.running import CLAIMS, POLICIES, running, short_directory


@pytest.fixture
def directory():
    with short_directory() as path:
        yield path


@pytest.fixture(scope="package")
def claims():
    with short_directory() as path, running(CLAIMS, path) as app:
        yield app


@pytest.fixture(scope="package")
def policies():
    with short_directory() as path, running(POLICIES, path) as app:
        yield app


@pytest.fixture
def name():
    """A name that owns nothing yet, so that tests can share one app."""
    return uuid.uuid4().hex

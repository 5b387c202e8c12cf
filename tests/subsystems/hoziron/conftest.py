import pytest

from tests.subsystems.hoziron.office import Office
from tests.subsystems.hoziron.scripted import scripted_model


@pytest.fixture(scope="module")
def model():
    with scripted_model() as server:
        yield server


@pytest.fixture
def new_office(door_for, tmp_path):
    """One that is not started yet, for a test that stops or kills it."""
    directory = tmp_path / "a b%20"  # its path goes into a database URL
    directory.mkdir()
    return Office(door_for, directory)

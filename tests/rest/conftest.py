import pytest

from tests.puppet.fixtures import *  # noqa: F403
from tests.rest.shop import served, shop


@pytest.fixture(scope="package")
def shop_origin():
    with served(shop("/v1/shop")) as origin:
        yield origin

from tests.puppet.fixtures import *  # noqa: F403
from tests.scale.conftest import cluster, postgres, valkey  # noqa: F401

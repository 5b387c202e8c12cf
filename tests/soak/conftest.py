from tests.puppet.fixtures import *  # noqa: F403

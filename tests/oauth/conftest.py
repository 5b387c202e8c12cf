import pytest

from gateway.config.load import load
from gateway.oauth.credentials import AppCredentials
from gateway.store.secret import Secret
from tests.door import write_config
from tests.oauth.servers import App, Issuer


@pytest.fixture
def issuer():
    with Issuer() as issuer:
        yield issuer
        issuer.gate.set()


@pytest.fixture
def app(issuer):
    with App(issuer.url) as app:
        yield app


@pytest.fixture
def configure(tmp_path, app):
    """`configure(oauth)` writes a config whose one app is `remote`, and loads it."""

    def write(oauth, url=app.url, **sections):
        return load(write_config(tmp_path, {"remote": {"url": url, "oauth": oauth}}, **sections))

    return write


@pytest.fixture
async def credentials_for():
    made = []

    def make(config):
        made.append(AppCredentials("remote", config, Secret(config.state_dir).key("oauth")))
        return made[-1]

    yield make
    for credentials in made:
        await credentials.close()

"""A user's machine: a home, a project, and clients' files in their places."""

import json
import sys
from pathlib import Path

from gateway.config.clients import known
from gateway.config.load import load
from tests.door import fleetdoor

SECRET = "sample-secret"
SPECIMEN = [sys.executable, "-m", "tests.specimen"]


class Machine:
    def __init__(self, directory):
        self.home = directory / "home"
        self.project = directory / "my projéct"
        self.home.mkdir()
        self.project.mkdir()

    def write(self, file, content):
        path = self.project / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        return path

    def user_file(self, client):
        return known.user_files(known.CLIENTS[client])[0]

    def sample(self, client, argv=("server", "--flag"), url="http://127.0.0.1:1/mcp"):
        (sample,) = Path(__file__).with_name("samples").glob(f"{client}.*")
        text = sample.read_text().replace('["@ARGS@"]', json.dumps(list(argv[1:])))
        for mark, value in {"@COMMAND@": argv[0], "@URL@": url, "@PROJECT@": self.project}.items():
            text = text.replace(mark, str(value))
        return self.write(self.user_file(client), text)

    def load(self, content, file="mcp.json"):
        return load(self.write(file, content))

    def app(self, entry, file="mcp.json", root="mcpServers", **others):
        config = self.load({root: {"a": entry}, **others}, file)
        assert config.problems == {}
        return config.apps["a"]

    def run(self, *arguments, **options):
        return fleetdoor(self.project, *arguments, **options)

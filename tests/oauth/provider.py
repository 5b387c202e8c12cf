"""npm's oidc-provider, and a person who fills in its forms."""

import os
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.oauth.servers import CLIENT_SECRET
from tests.outside import tools

HERE = Path(__file__).parent


def _modules():
    manifest = (HERE / "package.json").read_text()

    def install(folder):
        folder.mkdir()
        (folder / "package.json").write_text(manifest)
        env = os.environ | {"PATH": f"{tools.node().parent}{os.pathsep}{os.environ['PATH']}"}
        tools._run("npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", cwd=folder, env=env)

    return tools._installed("oidc-provider", manifest, install) / "node_modules"


@contextmanager
def running():
    """Yields the issuer's URL."""
    argv = [tools.node(), HERE / "provider.mjs", _modules(), CLIENT_SECRET]
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield next(line for line in process.stdout if line.startswith("http")).strip()
        finally:
            process.kill()


def sign_in(url, person="ada"):
    with httpx.Client(follow_redirects=True, trust_env=False, timeout=60) as browser:
        page = browser.get(url)
        for prompt in ("login", "consent"):
            form = re.search(r'<form[^>]* action="([^"]+)"', page.text)
            assert form, (page.url, page.text[-1000:])
            page = browser.post(page.url.join(form[1]), data={"prompt": prompt, "login": person, "password": "any"})

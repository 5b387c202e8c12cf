"""`fleetdoor login`: signing the door in to a remote app."""

import threading
import webbrowser
from contextlib import aclosing

from gateway import CommandError
from gateway.cli.terminal import printable
from gateway.config.schema import Config, OAuth
from gateway.oauth.signin import sign_in
from gateway.oauth.vault import Vault
from gateway.oauth.web import Web
from gateway.protocol.faults import Outage
from gateway.store.secret import Secret


async def run(config: Config, name: str, port: int, *, browser: bool) -> None:
    oauth = _settings(config, name)
    vault = Vault(name, config, Secret(config.state_dir).key("oauth"))

    def send_person_to(url: str) -> None:
        print(f"To sign in to {name}, open:\n\n{printable(url)}\n", flush=True)
        if browser:  # one that runs in the terminal returns only when it is closed
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()

    try:
        async with aclosing(Web()) as web:
            login = await sign_in(web, config.apps[name], oauth, port, send_person_to)
        async with vault.locked():
            vault.write(login)
    except Outage as outage:
        raise CommandError(f"{name}: {outage.message}") from None
    print(f"Signed in to {name}. A running door picks this up by itself.")
    if not login.token.refresh:
        print("The issuer gave no refresh token, so you will have to sign in again when this one expires.")


def _settings(config: Config, name: str) -> OAuth:
    if name in config.problems:
        raise CommandError(config.problems[name])
    if name in config.disabled:
        raise CommandError(f"apps.{name} is disabled; enable it first")
    if name not in config.apps:
        raise CommandError(f"{config.path} has no app named {name!r}; it has {', '.join(config.apps) or 'none'}")
    oauth = config.apps[name].oauth
    if oauth is None:
        raise CommandError(f'apps.{name} has no oauth; give it oauth = {{ grant = "authorization_code" }}')
    if oauth.grant != "authorization_code":
        raise CommandError(f"apps.{name} uses {oauth.grant}, which needs no login")
    return oauth

"""An app's login on disk: encrypted, bound to the app's address, and shared by every process of the door.

A file is one line: the format's version, a space, and the sealed `Login`.
"""

import asyncio
import fcntl
import hashlib
import os
import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import monotonic

from msgspec import Struct

from gateway.config.schema import Config
from gateway.config.urls import address_of
from gateway.oauth.tokens import Client, Token
from gateway.oauth.web import TIMEOUT
from gateway.protocol.faults import Outage, Reason
from gateway.protocol.seal import Seal
from gateway.runtime.files import replace_file

_VERSION = "1"
_PATIENCE = TIMEOUT + 5  # whoever holds the lock makes one request


class Login(Struct, frozen=True):
    client: Client  # with a secret only if the issuer made one up; a configured one stays in the config
    resource: str
    token: Token


class LoginNeeded(Outage):
    def __init__(self, app: str, why: str) -> None:
        super().__init__(Reason.UNAUTHORIZED, f"{why}; {run_login(app)}")


def run_login(app: str) -> str:
    return f"run `fleetdoor login {shlex.quote(app)}`"


class Vault:
    def __init__(self, name: str, config: Config, key: bytes) -> None:
        app = config.apps[name]
        assert app.oauth is not None
        self._name = name
        self._seal = Seal(key)
        self._bound_to = (name, address_of(app), app.oauth.issuer, app.oauth.token_url, app.oauth.client_id)
        # Configs that share a state directory may each have an app of this name.
        label = hashlib.sha256(f"{name}/{address_of(app)}".encode()).hexdigest()[:32]
        self.path = config.state_dir / "oauth" / label
        self._text = ""
        self._login: Login | None = None

    def read(self) -> Login:
        try:
            text = self.path.read_text("latin-1")
        except FileNotFoundError:
            raise LoginNeeded(self._name, "the door is not signed in to this app") from None
        except OSError as error:
            raise _unusable(error) from None
        if text != self._text or self._login is None:
            version, _, sealed = text.strip().partition(" ")
            if version != _VERSION and version.isdecimal():
                raise LoginNeeded(self._name, "the stored login was written by another version of fleetdoor")
            self._text, self._login = text, self._seal.open(sealed, Login, (version, *self._bound_to))
        if self._login is None:
            raise LoginNeeded(self._name, "the stored login is damaged, or was made with other oauth settings")
        return self._login

    def write(self, login: Login) -> None:
        """Under the lock. If the disk fails, this process still reads `login` until the file changes."""
        self._login = login
        text = f"{_VERSION} {self._seal.close(login, (_VERSION, *self._bound_to))}\n"
        try:
            replace_file(self.path, text.encode())
        except OSError as error:
            raise _unusable(error) from None
        self._text = text

    @asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        """An issuer that sees one refresh token twice takes it for stolen, and ends the whole login."""
        try:
            self.path.parent.mkdir(mode=0o700, exist_ok=True)
            with open(self.path.with_suffix(".lock"), "a", opener=_private) as lock:
                give_up = monotonic() + _PATIENCE
                while not _take(lock.fileno()):
                    if monotonic() > give_up:
                        raise Outage(Reason.UNREACHABLE, "another process is stuck renewing the login; restart it")
                    await asyncio.sleep(0.02)
                yield
        except OSError as error:
            raise _unusable(error) from None


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _take(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _unusable(error: OSError) -> Outage:
    return Outage(Reason.UNAUTHORIZED, f"cannot use the stored login ({error.strerror}); check server.state_dir")

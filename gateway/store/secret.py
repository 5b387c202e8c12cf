"""The door's secret, from which each of its keys is derived."""

import hashlib
import os
import secrets
from contextlib import suppress
from pathlib import Path

from gateway.config.schema import ConfigError
from gateway.runtime.files import draft


class Secret:
    def __init__(self, state_dir: Path, shared: str = "") -> None:
        """`shared` is the secret of a cluster, which takes the place of this machine's."""
        self._value = shared.strip().encode()
        if shared:
            return
        path = state_dir / "secret"
        try:
            state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not path.exists():
                _create(path)
            self._value = path.read_bytes().strip()
        except OSError as error:
            raise ConfigError(f"server.state_dir: cannot use {state_dir}: {error.strerror}") from None
        if len(self._value) < 32:
            raise ConfigError(f"{path} is damaged; restore it from a backup")

    def key(self, purpose: str) -> bytes:
        return hashlib.blake2b(self._value, person=purpose.encode()).digest()


def _create(path: Path) -> None:
    """Of several doors that start together, one wins, and none sees half a file."""
    with draft(path, secrets.token_hex(32).encode() + b"\n") as written, suppress(FileExistsError):
        os.link(written, path)

"""Which app serves each name that several list. Kept on disk, so that a dead owner keeps its names over a restart."""

import hashlib
from contextlib import suppress

import msgspec

from gateway.config.schema import Config
from gateway.runtime.files import replace_file

Owners = dict[str, dict[str, str]]  # by list method and name


class ContestedFile:
    """It is only a memory: one that is lost or cannot be written costs nothing else."""

    def __init__(self, config: Config) -> None:
        self._path = config.state_dir / f"owners-{hashlib.sha256(bytes(config.path)).hexdigest()[:12]}.json"

    def read(self) -> Owners:
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=Owners)
        except (OSError, ValueError):
            return {}

    def write(self, owners: Owners) -> None:
        with suppress(OSError):
            replace_file(self._path, msgspec.json.encode(owners))

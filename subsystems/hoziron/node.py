"""This machine's name in the shared state, and which of its processes answers for the work under that name."""

import fcntl
import hashlib
import os
from pathlib import Path


class Node:
    """Two processes may live at once: the old and the new one after a reload, or those of two doors.

    Whoever resumed the other's runs would repeat their steps. So only one has charge, until it ends.
    """

    def __init__(self, name: str, directory: Path):
        self.name = name
        label = hashlib.sha256(name.encode()).hexdigest()[:16]
        self._lock = os.open(directory / f"node-{label}.lock", os.O_WRONLY | os.O_CREAT, 0o600)

    def take_charge(self) -> bool:
        """Whether this process has charge, now or from before."""
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

"""How many lists and calls each app has served, in a file that the apps and the harness both map."""

import mmap
from pathlib import Path

LISTS, CALLS = 0, 1
_SLOT_BYTES = 16


def create(path, slots):
    path.write_bytes(bytes(slots * _SLOT_BYTES))


def attach(path):
    """One pair of counters for each slot, indexed by LISTS and CALLS. A slot has one writer."""
    with Path(path).open("r+b") as file:
        shared = memoryview(mmap.mmap(file.fileno(), 0))
    return [shared[start : start + _SLOT_BYTES].cast("Q") for start in range(0, len(shared), _SLOT_BYTES)]

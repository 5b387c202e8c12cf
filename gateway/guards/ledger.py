"""What each caller has in flight, and what is left of its allowance: for one process, or shared by workers."""

import fcntl
import hashlib
import mmap
import os
import struct
from time import monotonic
from typing import Protocol

from gateway.runtime.recent import Recent

CROWDED = -1.0
MAX_CALLERS = 1 << 17
_WINDOW = 32  # the slots that one caller may have


class Ledger(Protocol):
    def enter(self, caller: str, listens: bool, most: float, rpm: int) -> float:
        """Zero, and the request is counted; `CROWDED`; or the seconds until its rate lets it through."""

    def leave(self, caller: str, listens: bool) -> None: ...


def spend(whole_at: float, rpm: int) -> tuple[float, float]:
    """Takes the time at which an allowance is whole again. Gives the new one, and the wait if there is none left."""
    if not rpm:
        return whole_at, 0
    now = monotonic()
    later = max(whole_at, now) + 60 / rpm
    wait = later - now - 60
    return (whole_at, wait) if wait > 1e-6 else (later, 0)


class OwnLedger:
    def __init__(self) -> None:
        self._whole_at: Recent[str, float] = Recent(MAX_CALLERS)
        self._counts: tuple[dict[str, int], dict[str, int]] = ({}, {})

    def enter(self, caller: str, listens: bool, most: float, rpm: int) -> float:
        counts = self._counts[listens]
        if (count := counts.get(caller, 0)) >= most:
            return CROWDED
        whole_at, wait = spend(self._whole_at.get(caller, 0), rpm)
        if not wait:
            self._whole_at.put(caller, whole_at)
            counts[caller] = count + 1
        return wait

    def leave(self, caller: str, listens: bool) -> None:
        counts = self._counts[listens]
        if left := counts.pop(caller) - 1:
            counts[caller] = left


class SharedLedger:
    """A hash table in a file that every worker maps.

    A slot holds a caller's hash, its `whole_at`, and two counts for each process. A process writes only its own, so
    leaving takes no lock, and what a dead one had in flight can be struck out.
    """

    def __init__(self, descriptor: int, processes: int, own: int) -> None:
        self._slot = struct.Struct(f"Qd{2 * processes}I")
        os.ftruncate(descriptor, self._slot.size * (MAX_CALLERS + _WINDOW))
        self.descriptor = descriptor
        self._memory = mmap.mmap(descriptor, 0)
        self._words = memoryview(self._memory).cast("I")
        self._times = memoryview(self._memory).cast("d")
        self._own = own
        self._places: Recent[str, tuple[int, int]] = Recent(MAX_CALLERS)

    def enter(self, caller: str, listens: bool, most: float, rpm: int) -> float:
        fcntl.lockf(self.descriptor, fcntl.LOCK_EX)
        try:
            digest, at = self._places.use(caller) or (0, 0)
            slot = self._slot.unpack_from(self._memory, at)
            if not digest or slot[0] != digest:
                if (found := self._place(caller)) is None:
                    return CROWDED
                at = found
                slot = self._slot.unpack_from(self._memory, at)
            if sum(slot[2 + listens :: 2]) >= most:
                return CROWDED
            self._times[at // 8 + 1], wait = spend(slot[1], rpm)
            if not wait:
                self._words[self._count_at(at, self._own) + listens] += 1
            return wait
        finally:
            fcntl.lockf(self.descriptor, fcntl.LOCK_UN)

    def leave(self, caller: str, listens: bool) -> None:
        at = self._places[caller][1] if caller in self._places else self._place(caller)
        if at is not None:
            self._words[self._count_at(at, self._own) + listens] -= 1

    def _count_at(self, at: int, process: int) -> int:
        return at // 4 + 4 + 2 * process

    def _place(self, caller: str) -> int | None:
        digest, size = int.from_bytes(hashlib.blake2b(caller.encode(), digest_size=8).digest()) or 1, self._slot.size
        first = digest % MAX_CALLERS * size
        slots = {at: self._slot.unpack_from(self._memory, at) for at in range(first, first + _WINDOW * size, size)}
        at = next((at for at, slot in slots.items() if slot[0] == digest), None)
        if at is None:
            at = next((at for at, slot in slots.items() if slot[1] < monotonic() and not any(slot[2:])), None)
            if at is None:
                return None
            struct.pack_into("Qd", self._memory, at, digest, 0)
        self._places.put(caller, (digest, at))
        return at

    def strike(self, process: int) -> None:
        stride = self._slot.size // 4
        for column in (0, 1):
            counts = self._words[self._count_at(0, process) + column :: stride]
            counts[:] = memoryview(bytes(4 * len(counts))).cast("I")

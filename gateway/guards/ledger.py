"""What each caller has in flight, and what is left of its allowance: for one process, or shared by workers."""

import fcntl
import hashlib
import mmap
import os
import struct
from time import monotonic
from typing import NamedTuple, Protocol

from gateway.runtime.recent import Recent

CROWDED = -1.0
MAX_CALLERS = 1 << 17
# A process draws this part of a shared allowance ahead, so that a busy caller costs no lock or round trip each time.
AHEAD = 2000
_WINDOW = 32  # the slots that one caller may have


class Ledger(Protocol):
    def enter(self, caller: str, listens: bool, most: float, rpm: int) -> float:
        """Zero, and the request is counted; `CROWDED`; or the seconds until its rate lets it through."""

    def leave(self, caller: str, listens: bool) -> None: ...


def spend(whole_at: float, rpm: float) -> tuple[float, float]:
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


class _Held(NamedTuple):
    """A slot in which this process has a count, and which therefore nobody gives to another caller."""

    time: int  # the index of its `whole_at`
    counts: memoryview  # by process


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
        self._in_hand: Recent[tuple[str, int], int] = Recent(MAX_CALLERS)
        self._held: tuple[dict[str, _Held], dict[str, _Held]] = ({}, {})

    def enter(self, caller: str, listens: bool, most: float, rpm: int) -> float:
        if not rpm:
            return self._enter(caller, listens, most, 0)
        in_hand, drawn = self._in_hand.get((caller, rpm), 0), rpm // AHEAD or 1
        if not (wait := self._enter(caller, listens, most, 0 if in_hand else rpm / drawn)):
            if in_hand:
                self._in_hand[caller, rpm] = in_hand - 1
            elif drawn > 1:
                self._in_hand.put((caller, rpm), drawn - 1)
        return wait

    def _enter(self, caller: str, listens: bool, most: float, rpm: float) -> float:
        held = self._held[listens].get(caller)
        if held is not None and not rpm:
            # Far from the bound no lock is needed: each process counts before it looks, and so misses one at most.
            held.counts[self._own] += 1
            if sum(held.counts) + len(held.counts) <= most:
                return 0
            held.counts[self._own] -= 1
        fcntl.lockf(self.descriptor, fcntl.LOCK_EX)
        try:
            held = held or self._find(caller, listens)
            if held is None or sum(held.counts) >= most:
                return CROWDED
            self._times[held.time], wait = spend(self._times[held.time], rpm)
            if not wait:
                held.counts[self._own] += 1
                self._held[listens][caller] = held
            return wait
        finally:
            fcntl.lockf(self.descriptor, fcntl.LOCK_UN)

    def leave(self, caller: str, listens: bool) -> None:
        counts = self._held[listens][caller].counts
        counts[self._own] = left = counts[self._own] - 1
        if not left:
            del self._held[listens][caller]

    def _find(self, caller: str, listens: bool) -> _Held | None:
        digest, at = self._places.use(caller) or (0, 0)
        if not digest or self._slot.unpack_from(self._memory, at)[0] != digest:
            if (found := self._place(caller)) is None:
                return None
            at = found
        return _Held(at // 8 + 1, self._words[self._count_at(at, 0) + listens : (at + self._slot.size) // 4 : 2])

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

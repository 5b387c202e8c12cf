"""A table with a bound."""

from collections import OrderedDict
from collections.abc import Callable
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Recent(OrderedDict[K, V]):
    """Past `limit` entries, `put` drops the one that was put or used longest ago."""

    def __init__(self, limit: int, dropped: Callable[[V], object] | None = None) -> None:
        super().__init__()
        self._limit = limit
        self._dropped = dropped

    def use(self, key: K) -> V | None:
        value = self.get(key)
        if value is not None:
            self.move_to_end(key)
        return value

    def put(self, key: K, value: V) -> V:
        self[key] = value
        self.move_to_end(key)
        if len(self) > self._limit:
            _, oldest = self.popitem(last=False)
            if self._dropped:
                self._dropped(oldest)
        return value

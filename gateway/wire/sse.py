"""Server-sent events, as the HTML standard defines them."""

from gateway.wire.transport import BadFraming

KEEP_ALIVE = b":\n\n"


def event(data: bytes) -> bytes:
    """`data` must be one line."""
    return b"event: message\ndata: %b\n\n" % data


class Events:
    __slots__ = ("_after_cr", "_data", "_limit", "_name", "_partial", "_size")

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._partial: list[bytes] = []
        self._data: list[bytes] = []
        self._name = b""
        self._size = 0
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[tuple[bytes, bytes]]:
        """The (name, data) of each event that this chunk completes."""
        if not chunk:
            return []
        if self._after_cr and chunk[0] == 10:  # the second half of a CRLF
            chunk = chunk[1:]
        self._after_cr = chunk[-1:] == b"\r"
        lines = chunk.splitlines()
        rest = lines.pop() if lines and chunk[-1] not in b"\r\n" else b""
        if self._partial and lines:
            lines[0] = b"".join([*self._partial, lines[0]])
            self._size -= sum(map(len, self._partial))
            self._partial = []
        events = []
        for line in lines:
            if not line:
                if self._data:
                    events.append((self._name or b"message", b"\n".join(self._data)))
                self._data, self._name, self._size = [], b"", 0
                continue
            field, _, value = line.partition(b":")
            field = field.removeprefix(b"\xef\xbb\xbf")
            if field == b"data":
                self._data.append(value.removeprefix(b" "))
                self._grow(len(line))
            elif field == b"event":
                self._name = value.removeprefix(b" ")
        if rest:
            self._partial.append(rest)
            self._grow(len(rest))
        return events

    def _grow(self, size: int) -> None:
        self._size += size
        if self._size > self._limit:
            raise BadFraming(f"sent an event over the limit of {self._limit >> 20} MiB")

"""ZAP-HTTP, as zap-proto/http v0.3 and later speak it.

A frame is a big-endian length and a message. In the message all is little-endian: a 16-byte header, a fixed section,
then the variable fields. The fixed section refers to each by (distance from the reference, length).
"""

import struct
from collections.abc import AsyncIterator, Iterable
from functools import lru_cache

from gateway.protocol.headers import pairs
from gateway.wire.pool import Connection, Pool
from gateway.wire.transport import BadFraming, Upload

MAX_FRAME = 64 << 20
REQUEST, RESPONSE, STREAM_HEAD, STREAM_DATA, STREAM_END = range(1, 6)

_MAGIC = b"ZAP\0"
_HEADER = struct.Struct("<4sHHII")
_REFERENCE = struct.Struct("<II")
_REQUEST = struct.Struct("<4sHHII12I")
_COUNT = struct.Struct("<I")


def header_block(headers: Iterable[tuple[bytes, bytes]]) -> bytes:
    texts = [text for pair in headers for text in pair]
    if not texts:
        return b""
    return _COUNT.pack(len(texts) // 2) + b"".join(_COUNT.pack(len(text)) + text for text in texts)


@lru_cache(maxsize=256)
def _block_of_lines(lines: bytes) -> bytes:
    return header_block(pairs(lines))


def request_frame(verb: bytes, target: bytes, block: bytes, body: bytes, to_follow: int = 0) -> bytes:
    """The frame, less the last `to_follow` bytes of its body."""
    fields = (verb, target, b"HTTP/1.1", block, body)
    references: list[int] = []
    distance = 48  # from the first reference to the end of the fixed section
    for length in (len(verb), len(target), 8, len(block), len(body) + to_follow, 0):
        references += (distance, length) if length else (0, 0)
        distance += length - 8
    size = _REQUEST.size + distance
    return b"".join((size.to_bytes(4), _REQUEST.pack(_MAGIC, 1, REQUEST << 8, 16, size, *references), *fields))


def _field(message: bytes, at: int, size: int) -> bytes:
    distance, length = _REFERENCE.unpack_from(message, at)
    if distance and at + distance + length > size:
        raise BadFraming("sent a ZAP field that overruns its frame")
    return message[at + distance : at + distance + length] if distance else b""


def _headers(block: bytes) -> dict[bytes, bytes]:
    texts, at = [], 4
    for _ in range(_COUNT.unpack_from(block)[0] * 2 if block else 0):
        end = at + 4 + _COUNT.unpack_from(block, at)[0]
        if end > len(block):
            raise BadFraming("sent a ZAP header block that ends early")
        texts.append(block[at + 4 : end])
        at = end
    headers = dict(zip(map(bytes.lower, texts[::2]), texts[1::2], strict=True))
    return headers if len(headers) * 2 == len(texts) else _joined(zip(texts[::2], texts[1::2], strict=True))


def _joined(headers: Iterable[tuple[bytes, bytes]]) -> dict[bytes, bytes]:
    """The values of a repeated header become one list."""
    values: dict[bytes, dict[bytes, None]] = {}
    for name, value in headers:
        values.setdefault(name.lower(), {})[value] = None
    return {name: b", ".join(repeats) for name, repeats in values.items()}


def read_message(message: bytes) -> tuple[int, int, dict[bytes, bytes], bytes]:
    """The (type, status, headers, body) of a message from a server."""
    try:
        magic, version, flags, root, size = _HEADER.unpack_from(message)
        kind = flags >> 8
        fixed = 48 if kind in (RESPONSE, STREAM_HEAD) else 8
        if magic != _MAGIC or version not in (1, 2) or not 16 <= root <= size - fixed or size > len(message):
            raise BadFraming("sent something that is not ZAP")
        if fixed == 8:
            return kind, 0, {}, _field(message, root, size)
        status = int.from_bytes(message[root : root + 2], "little")
        return kind, status, _headers(_field(message, root + 24, size)), _field(message, root + 32, size)
    except struct.error:
        raise BadFraming("sent a ZAP frame that ends early") from None


class Zap(Connection):
    def __init__(self, pool: Pool) -> None:
        super().__init__(pool)
        self._parts: list[bytes] = []
        self._missing = 4
        self._streaming = False

    def frame(self, verb: bytes, target: bytes, headers: bytes, body: bytes) -> bytes:
        return request_frame(verb, target, _block_of_lines(headers), body)

    async def frame_upload(self, verb: bytes, target: bytes, headers: bytes, body: Upload) -> AsyncIterator[bytes]:
        assert body.size is not None
        yield request_frame(verb, target, header_block(pairs(headers)), b"", body.size)
        async for chunk in body.chunks:
            yield chunk

    def parse(self, data: bytes) -> None:
        self._parts.append(data)
        self._missing -= len(data)
        if self._missing > 0:
            return
        data, at, wanted = b"".join(self._parts), 0, 4
        self._parts = []
        while len(data) - at >= 4:
            wanted = 4 + int.from_bytes(data[at : at + 4])
            if not 4 < wanted <= MAX_FRAME + 4:
                raise BadFraming("sent something that is not ZAP, or a frame over the limit of 64 MiB")
            if len(data) - at < wanted:
                break
            self._take(data[at + 4 : at + wanted])
            at, wanted = at + wanted, 4
        if at < len(data):
            if self.receiver is None:
                raise BadFraming("sent bytes after its response")
            self._parts.append(data[at:])
        self._missing = wanted - (len(data) - at)

    def _take(self, message: bytes) -> None:
        kind, status, headers, body = read_message(message)
        expected = (STREAM_DATA, STREAM_END) if self._streaming else (RESPONSE, STREAM_HEAD)
        if self.receiver is None or kind not in expected:
            raise BadFraming(f"sent a ZAP frame of type {kind} out of turn")
        if not self._streaming:
            self.receiver.on_head(status, headers)
        if body and kind != STREAM_END:
            self.receiver.on_data(body)
        self._streaming = kind in (STREAM_HEAD, STREAM_DATA)
        if not self._streaming:
            self.finish(reusable=True)

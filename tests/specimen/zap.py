"""ZAP-HTTP framing: a big-endian length, then a little-endian message whose fields are references to later bytes."""

import struct
from http import HTTPStatus

from .rpc import MAX_MESSAGE
from .sockets import Request, Wire, header_table

MAGIC = b"ZAP\0"
HEADER = struct.Struct("<4sHHII")
REFERENCE = struct.Struct("<II")
COUNT = struct.Struct("<I")
REQUEST, RESPONSE, HEAD, DATA, END = range(1, 6)


class Zap(Wire):
    async def read(self):
        length = int.from_bytes(await self.reader.readexactly(4), "big")
        if not 0 < length <= MAX_MESSAGE:
            raise EOFError  # the Go server closes without a reply
        try:
            return decode_request(await self.reader.readexactly(length))
        except struct.error as error:
            raise ValueError(f"The frame ends early: {error}") from None

    def whole(self, status, headers, body):
        self.put(_response(RESPONSE, status, headers, body))

    def start(self, status, headers):
        # The Go server sends this header too, although its chunks have no chunk syntax.
        self.put(_response(HEAD, status, headers | {"Transfer-Encoding": "chunked"}, b""))

    def write(self, chunk):
        self.put(_frame(DATA, [chunk]))

    def end(self):
        self.put(_frame(END, [b""]))


def decode_request(message):
    magic, version, flags, root, size = HEADER.unpack_from(message)
    if magic != MAGIC or version not in (1, 2) or flags >> 8 != REQUEST or not 16 <= root < size <= len(message):
        raise ValueError("Not a ZAP request")
    message = message[:size]
    method, target, _, headers, body, _ = (_field(message, root + REFERENCE.size * n) for n in range(6))
    return Request(method.decode() or "GET", target.decode(), header_table(_pairs(headers)), body)


def _take(data, start, count):
    return struct.unpack_from(f"{count}s", data, start)[0]


def _field(message, position):
    distance, count = REFERENCE.unpack_from(message, position)
    return _take(message, position + distance, count) if distance else b""


def _pairs(block):
    strings, position = [], COUNT.size
    for _ in range(2 * COUNT.unpack_from(block)[0] if block else 0):
        (count,) = COUNT.unpack_from(block, position)
        strings.append(_take(block, position + COUNT.size, count))
        position += COUNT.size + count
    return zip(strings[::2], strings[1::2], strict=True)


def _response(kind, status, headers, body):
    strings = [each.encode() for pair in headers.items() for each in pair]
    block = COUNT.pack(len(headers)) + b"".join(COUNT.pack(len(each)) + each for each in strings) if headers else b""
    fields = [HTTPStatus(status).phrase.encode(), b"HTTP/1.1", block, body, b""]
    return _frame(kind, fields, struct.pack("<H6x", status))


def _frame(kind, fields, fixed=b""):
    distance = REFERENCE.size * len(fields)
    for field in fields:
        fixed += REFERENCE.pack(distance if field else 0, len(field))
        distance += len(field) - REFERENCE.size
    content = fixed + b"".join(fields)
    size = HEADER.size + len(content)
    return size.to_bytes(4, "big") + HEADER.pack(MAGIC, 1, kind << 8, HEADER.size, size) + content

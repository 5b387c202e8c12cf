"""ZAP frames as a server reads and writes them. It shares no code with the gateway."""

import struct

REQUEST, RESPONSE, HEAD, DATA, END = range(1, 6)


def frame(kind, fields, status=None):
    fixed = b"" if status is None else struct.pack("<H6x", status)
    data_at, data = len(fixed) + 8 * len(fields), b""
    for field in fields:
        fixed += struct.pack("<II", data_at + len(data) - len(fixed), len(field)) if field else bytes(8)
        data += field
    size = 16 + len(fixed) + len(data)
    return struct.pack(">I", size) + struct.pack("<4sHHII", b"ZAP\0", 1, kind * 256, 16, size) + fixed + data


def block(pairs):
    texts = b"".join(struct.pack("<I", len(text)) + text for pair in pairs for text in pair)
    return struct.pack("<I", len(pairs)) + texts if pairs else b""


def response(status, pairs=(), body=b"", kind=RESPONSE):
    return frame(kind, [b"", b"HTTP/1.1", block(pairs), body, b""], status)


def read_request(message):
    """The (verb, target, header pairs, body) of a message without its length prefix."""
    magic, version, flags, root, size = struct.unpack_from("<4sHHII", message)
    assert (magic, version, flags, size) == (b"ZAP\0", 1, REQUEST * 256, len(message))
    fields = []
    for at in range(root, root + 48, 8):
        distance, length = struct.unpack_from("<II", message, at)
        assert at + distance + length <= size
        fields.append(message[at + distance : at + distance + length] if distance else b"")
    verb, target, _, headers, body, _ = fields
    texts, at = [], 4
    for _ in range(2 * int.from_bytes(headers[:4], "little")):
        end = at + 4 + int.from_bytes(headers[at : at + 4], "little")
        texts.append(headers[at + 4 : end])
        at = end
    return verb, target, list(zip(texts[::2], texts[1::2], strict=True)), body

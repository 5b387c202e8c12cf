"""The two framings of the pool, fed by a stand-in for the socket so that the test chooses each read."""

import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.wire.dialling import Line
from gateway.wire.http1 import Http1
from gateway.wire.transport import BadFraming
from gateway.wire.zap import Zap, header_block, read_message, request_frame
from tests.puppet import zap
from tests.wire.chunks import chunked, cuts, seeded, soup

pair = st.tuples(st.binary(min_size=1, max_size=8), st.binary(max_size=8))
pairs = st.lists(pair, max_size=3, unique_by=lambda pair: pair[0].lower())
bodies = st.lists(st.binary(min_size=1, max_size=30), max_size=4)


class Surroundings:
    """A connection's pool, transport and receiver at once."""

    def __init__(self, framing, chunks):
        self.open, self.idle = set(), {}
        self.head, self.body, self.end, self.aborted = None, b"", None, False
        connection = framing(self)
        connection.begin(Line(self, None))
        connection.receiver = self
        for chunk in chunks:
            if not self.aborted:
                connection.data_received(chunk)
        self.result = (self.head, self.body, self.end)

    def rest(self, connection):
        self.idle[connection] = None

    def abort(self):
        self.aborted = True

    def is_closing(self):
        return self.aborted

    def get_write_buffer_size(self):
        return 0

    def on_head(self, status, headers):
        self.head = (status, dict(headers))

    def on_data(self, chunk):
        self.body += chunk

    def on_end(self):
        self.end = "complete"

    def on_failure(self, error):
        self.end = type(error)


def streamed(status, headers, parts):
    data = b"".join(zap.frame(zap.DATA, [part]) for part in parts)
    return zap.response(status, headers, kind=zap.HEAD) + data + zap.frame(zap.END, [zap.block(headers)])


def test_a_zap_request_is_laid_out_as_the_format_says():
    expected = bytes.fromhex(
        "0000005d 5a415000 0100 0001 10000000 5d000000"
        "30000000 03000000 2b000000 01000000 24000000 08000000 24000000 0e000000 2a000000 03000000 00000000 00000000"
    )
    expected += b"PUT/HTTP/1.1" + b"\1\0\0\0\1\0\0\0A\1\0\0\0b" + b"{ }"
    assert request_frame(b"PUT", b"/", header_block([(b"A", b"b")]), b"{ }") == expected


@seeded
@given(st.binary(max_size=8), st.binary(max_size=8), pairs, st.binary(max_size=50))
def test_another_implementation_reads_any_zap_request(verb, target, headers, body):
    frame = request_frame(verb, target, header_block(headers), body)
    assert int.from_bytes(frame[:4]) == len(frame) - 4
    assert zap.read_request(frame[4:]) == (verb, target, headers, body)


@seeded
@given(st.integers(200, 599), pairs, bodies, st.booleans(), cuts)
def test_a_zap_response_survives_any_chunking_and_frees_its_connection(status, headers, parts, streams, places):
    data = streamed(status, headers, parts) if streams else zap.response(status, headers, b"".join(parts))
    seen = Surroundings(Zap, chunked(data, places))
    assert seen.result == ((status, {name.lower(): value for name, value in headers}), b"".join(parts), "complete")
    assert (len(seen.idle), seen.aborted) == (1, False)


@seeded
@given(st.booleans(), st.dictionaries(st.integers(0, 200), st.integers(0, 255), min_size=1, max_size=3), cuts)
def test_a_damaged_zap_response_is_read_alike_in_any_chunking_or_is_bad_framing(streams, damage, places):
    headers = [(b"Content-Type", b"application/json")]
    data = bytearray(streamed(200, headers, [b"{", b"}"]) if streams else zap.response(200, headers, b"{}"))
    for place, byte in damage.items():
        data[place % len(data)] = byte
    whole = Surroundings(Zap, [bytes(data)])
    assert whole.end in (None, "complete", BadFraming)
    assert Surroundings(Zap, chunked(bytes(data), places)).result == whole.result


def patched(at, layout, *values):
    message = bytearray(zap.response(200, [(b"A", b"b")], b"body")[4:])
    struct.pack_into(layout, message, at, *values)
    return bytes(message)


@pytest.mark.parametrize(
    ("message", "body"),
    [(patched(4, "<H", 2), b"body"), (patched(6, "B", 9), b"body"), (patched(48, "<II", 0, 99), b"")],
    ids=["version 2", "byte 6", "zero distance"],
)
def test_what_go_tolerates_in_a_zap_message_is_tolerated(message, body):
    assert read_message(message) == read_message(message + b"excess") == (2, 200, {b"a": b"b"}, body)


BAD = {
    "version 3": patched(4, "<H", 3),
    "root in the header": patched(8, "<I", 8),
    "root past the end": patched(8, "<I", 2**32 - 1),
    "size past the frame": patched(12, "<I", 1000),
    "body overruns": patched(52, "<I", 5),
    "more pairs than there are": patched(72, "<I", 2**32 - 1),
    "name overruns": patched(76, "<I", 99),
    "too short": b"ZAP\0",
}


@pytest.mark.parametrize("message", BAD.values(), ids=BAD)
def test_a_zap_message_that_breaks_the_format_is_refused(message):
    with pytest.raises(BadFraming):
        read_message(message)


@pytest.mark.parametrize(("length", "end"), [(0, BadFraming), (64 << 20, None), ((64 << 20) + 1, BadFraming)])
def test_a_zap_frames_length_is_judged_before_its_bytes_come(length, end):
    assert Surroundings(Zap, [length.to_bytes(4)]).end is end


@seeded
@given(bodies, st.booleans(), cuts)
def test_an_http_response_survives_any_chunking_and_frees_its_connection(parts, streams, places):
    body = b"".join(parts)
    name, value = (b"Transfer-Encoding", b"chunked") if streams else (b"Content-Length", b"%d" % len(body))
    framed = b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in [*parts, b""]) if streams else body
    data = b"HTTP/1.1 100 Continue\r\nA: b\r\n\r\nHTTP/1.1 200 OK\r\n%b: %b\r\n\r\n%b" % (name, value, framed)
    seen = Surroundings(Http1, chunked(data, places))
    assert seen.result == ((200, {name.lower(): value}), body, "complete")
    assert (len(seen.idle), seen.aborted) == (1, False)


@seeded
@given(soup(b"\r\n", b"Content-Length: 2\r\n", b"Transfer-Encoding: chunked\r\n", b"0\r\n", b"A: b\r\n"), cuts)
def test_garbage_in_an_http_response_is_only_ever_bad_framing(data, places):
    seen = Surroundings(Http1, chunked(b"HTTP/1.1 200 OK\r\n" + data, places))
    assert seen.end in (None, "complete", BadFraming)
    assert seen.end is not BadFraming or (seen.aborted and not seen.idle)


def test_http_trailers_without_end_are_refused():
    head = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n"
    trailers = (b"X-%d: %b\r\n" % (number, b"x" * 60_000) for number in range(100))
    assert Surroundings(Http1, [head, *trailers]).end is BadFraming


@pytest.mark.parametrize(
    ("framing", "response"), [(Zap, zap.response(200)), (Http1, b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")]
)
@pytest.mark.parametrize("extra", [2, 1000])
def test_bytes_after_a_response_spoil_its_connection(framing, response, extra):
    seen = Surroundings(framing, [response + response[:extra]])
    assert (seen.end, seen.aborted, seen.idle) == ("complete", True, {})

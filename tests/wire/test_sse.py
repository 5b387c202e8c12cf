import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.wire.sse import Events, event
from gateway.wire.transport import BadFraming
from tests.wire.chunks import chunked, cuts, seeded, soup

line = st.binary(max_size=12).map(lambda data: data.translate(None, b"\r\n"))
an_event = st.tuples(st.sampled_from([b"message", b"endpoint"]), st.lists(line, min_size=1, max_size=3))


def read(chunks, limit=1 << 20):
    events = Events(limit)
    return [each for chunk in chunks for each in events.feed(chunk)]


@seeded
@given(st.lists(an_event, max_size=4), st.sampled_from([b"\n", b"\r\n", b"\r"]), cuts)
def test_events_survive_any_line_end_and_chunking(events, line_end, places):
    lines = []
    for name, data in events:
        lines += [b": a comment", b"event:" + name, *(b"data: " + part for part in data), b"id: 1", b""]
    stream = b"".join(each + line_end for each in lines)
    assert read(chunked(stream, places)) == [(name, b"\n".join(data)) for name, data in events]


@seeded
@given(soup(b"data", b"data:", b"event:", b":", b" ", b"\n", b"\n\n", b"\r", b"\r\n", b"\xef\xbb\xbf"), cuts)
def test_any_bytes_give_the_same_events_in_any_chunking(data, places):
    assert read(chunked(data, places)) == read([data])


@pytest.mark.parametrize(
    ("stream", "events"),
    [
        (b"data\n\n", [(b"message", b"")]),
        (b"data:  two spaces\n\n", [(b"message", b" two spaces")]),
        (b"event: lost\n\ndata: x\n\n", [(b"message", b"x")]),
        (b"data: never ended\n", []),
        ("data: a\u2028b\x85c\x0b\x0c\n\n".encode(), [(b"message", "a\u2028b\x85c\x0b\x0c".encode())]),
        (event(b"{}") * 2, [(b"message", b"{}")] * 2),
    ],
)
def test_the_corners_of_the_standard(stream, events):
    assert read([stream]) == events


@pytest.mark.parametrize(
    "chunks", [[b"data: 0123456789\n"] * 20, [b"data: ", *[b"0123456789"] * 20], [b"data\n"] * 200]
)
def test_an_event_over_the_limit_is_refused(chunks):
    with pytest.raises(BadFraming, match="limit"):
        read(chunks, limit=100)


def test_the_limit_is_for_each_event():
    assert len(read(chunked(b": keep alive\n\ndata: 0123456789\n\n" * 100, range(0, 4000, 7)), limit=100)) == 100

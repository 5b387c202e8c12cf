from hypothesis import given
from hypothesis import strategies as st

from gateway.wire.lines import Lines
from tests.wire.chunks import chunked, cuts, seeded, soup


def read(chunks, limit):
    seen = []
    lines = Lines(limit, seen.append, lambda start, end: seen.append((start, end)))
    for chunk in chunks:
        lines.feed(chunk)
    lines.flush()
    return seen


@seeded
@given(soup(b"\n", b"\r\n", b"a" * 100, bytes(range(11, 256))), cuts, st.integers(1, 700))
def test_any_chunking_gives_each_line_or_the_ends_of_one_too_long(data, places, limit):
    lines = data.removesuffix(b"\n").split(b"\n") if data else []
    expected = [line if len(line) <= limit else (line[:256], line[-256:]) for line in lines]
    assert read(chunked(data, places), limit) == expected


def test_a_line_may_be_as_long_as_the_limit():
    assert read([b"abc\nabcd\nab"], 3) == [b"abc", (b"abcd", b"abcd"), b"ab"]

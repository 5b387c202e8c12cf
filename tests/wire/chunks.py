"""What the property tests of the parsers share."""

from itertools import pairwise

from hypothesis import settings
from hypothesis import strategies as st

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
cuts = st.lists(st.integers(0, 10_000), max_size=20) | st.just(range(10_000))


def chunked(data, places):
    edges = sorted({0, len(data), *(place % (len(data) + 1) for place in places)})
    return [data[start:end] for start, end in pairwise(edges)]


def soup(*pieces):
    """Bytes that are mostly made of a format's own pieces, which reach further into a parser than noise does."""
    return st.lists(st.sampled_from(pieces) | st.binary(max_size=3), max_size=40).map(b"".join)

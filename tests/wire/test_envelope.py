import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.protocol.jsonrpc import MAX_DEPTH, BadEnvelope, one_line, read_from_client
from tests.wire.chunks import seeded, soup

tricky = st.text('[]{}"\\\n:,é', max_size=6)
values = st.recursive(
    st.none() | st.integers() | tricky, lambda inner: st.lists(inner) | st.dictionaries(tricky, inner), max_leaves=8
)


def depth(value):
    if not isinstance(value, list | dict):
        return 0
    return 1 + max(map(depth, value.values() if isinstance(value, dict) else value), default=0)


@seeded
@given(values, tricky, st.integers(MAX_DEPTH - 6, MAX_DEPTH), st.booleans())
def test_a_message_is_refused_exactly_when_it_nests_too_deep(value, word, wraps, ascii_only):
    for level in range(wraps):
        value = [word, value] if level % 2 else {word: value}
    message = {"jsonrpc": "2.0", "id": 1, "method": "m", "params": {"a": value}}
    data = json.dumps(message, ensure_ascii=ascii_only).encode()
    if depth(message) > MAX_DEPTH:
        with pytest.raises(BadEnvelope, match="deeper"):
            read_from_client(data)
    else:
        assert json.loads(bytes(read_from_client(data).params["a"])) == value


members = soup(
    b'"jsonrpc":"2.0",', b'"id":', b'"method":', b'"params":', b'"m"', b"1", b",", b"{", b"}", b"[", b'"\xff"'
)


@seeded
@given(st.sampled_from([b"", b"{", b"[{", b'{"jsonrpc":"2.0","method":"m",']), members)
def test_garbage_is_only_ever_a_bad_envelope(start, rest):
    try:
        read_from_client(start + rest)
    except BadEnvelope as refusal:
        assert (refusal.code in (-32700, -32600), refusal.status) == (True, 400)
    else:
        assert isinstance(json.loads(start + rest), dict | list)


@seeded
@given(values, st.sampled_from(["\n", "\r\n", "\r"]))
def test_a_message_on_one_line_means_the_same(value, line_end):
    line = one_line(json.dumps(value, indent=1).replace("\n", line_end).encode())
    assert (len(line.splitlines()), json.loads(line)) == (1, value)

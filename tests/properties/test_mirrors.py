import base64

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from msgspec import Raw

from gateway.protocol.faults import Fault
from gateway.protocol.headers import check_mirrors, mirror_lines, pairs, unwrap, wrap
from gateway.protocol.jsonrpc import raw
from tests.properties.invariants import MIRROR
from tests.wire.chunks import seeded

texts = st.lists(st.sampled_from(["=?base64?", "?=", " ", "\t", "\r\n", "YQ=="]) | st.text(max_size=2)).map("".join)
arguments = st.sampled_from([texts, st.integers(), st.booleans()]).flatmap(
    lambda kind: st.tuples(st.none() | kind, st.none() | kind)
)


def headers_for(value):
    return {name.lower(): text for name, text in pairs(mirror_lines((MIRROR,), {"arguments": raw({"a": value})}))}


@seeded
@given(texts)
def test_any_text_survives_a_header_and_may_always_be_sent_wrapped(text):
    header = wrap(text)
    assert header.isascii() and header.decode().isprintable() and header == header.strip()
    assert unwrap(header) == unwrap(b"=?base64?%b?=" % base64.b64encode(text.encode())) == text


@seeded
@given(arguments)
def test_a_header_passes_for_its_own_argument_and_for_no_other(pair):
    own, other = pair
    assume(own != other)
    check_mirrors((MIRROR,), {"arguments": raw({"a": own})}, headers_for(own))
    with pytest.raises(Fault, match="Mcp-Param-A"):
        check_mirrors((MIRROR,), {"arguments": raw({"a": own})}, headers_for(other))


@seeded
@given(st.integers(-(2**53) + 1, 2**53 - 1), st.sampled_from([b"%d", b"%d.0", b"%de0"]), st.integers(0, 2))
def test_an_integer_is_mirrored_in_decimal_however_the_body_spells_it(number, spelling, zeros):
    number //= 10**zeros
    spelled = b"%de%d" % (number, zeros) if zeros else spelling % number
    assert headers_for(Raw(spelled)) == {b"mcp-param-a": b"%d" % (number * 10**zeros)}

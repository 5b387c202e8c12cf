import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.properties import invariants
from tests.properties.invariants import SEEDS
from tests.wire.chunks import seeded

PIECES = st.sampled_from([b"null", b"true", b"{}", b"[]", b"\\", b'"', b",", b"\r", b"\n", b"\\ud800", b"e9", b"\0"])
EDITS = st.lists(st.tuples(st.integers(0, 999), st.integers(0, 4), PIECES | st.binary(max_size=2)), max_size=3)


@pytest.mark.parametrize("invariant", SEEDS, ids=lambda invariant: invariant.__name__)
@seeded
@given(st.integers(0, 99), EDITS)
def test_an_invariant_holds_for_a_sound_input_that_was_damaged(invariant, which, edits):
    data = SEEDS[invariant][which % len(SEEDS[invariant])]
    for place, length, insertion in edits:
        place %= len(data) + 1
        data = data[:place] + insertion + data[place + length :]
    invariant(data)


HARD = [
    (invariants.ticket, b"1" * 5000),
    (invariants.ticket, b"1e999"),
    (invariants.mirror, b"1_0"),
    (invariants.mirror, b"1e99999999999999999999"),
    (invariants.mirror, b"23e99"),
    (invariants.mirror, b"0.015e-99"),
    (invariants.mirror, b"9" * 325 + b"e1"),
    (invariants.mirror, b"0." + b"9" * 325 + b"e-5"),
]


@pytest.mark.parametrize(("invariant", "data"), HARD, ids=lambda value: getattr(value, "__name__", None) or value[:24])
def test_an_invariant_holds_for_an_input_that_is_hard_to_come_by(invariant, data):
    invariant(data)

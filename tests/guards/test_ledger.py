"""The allowance that workers share, where each draws a part of it ahead."""

import tempfile

import pytest

from gateway.guards import ledger


@pytest.mark.parametrize(("rpm", "granted"), [(600, 600), (3999, 3999), (10_000, 10_000), (10_003, 10_000)])
def test_two_processes_are_granted_the_allowance_and_no_more(monkeypatch, rpm, granted):
    monkeypatch.setattr(ledger, "monotonic", lambda: 1000.0)
    with tempfile.TemporaryFile() as file:
        both = [ledger.SharedLedger(file.fileno(), 2, own) for own in range(2)]
        waits = [both[turn % 2].enter("ann", False, float("inf"), rpm) for turn in range(rpm + 100)]
        assert (waits.count(0), min(waits[granted:]) > 0) == (granted, True)
        assert both[0].enter("bob", False, float("inf"), rpm) == 0


def test_what_is_in_hand_does_not_lift_the_bound_on_calls_in_flight():
    with tempfile.TemporaryFile() as file:
        both = [ledger.SharedLedger(file.fileno(), 2, own) for own in range(2)]
        assert [both[turn % 2].enter("ann", False, 5, 10**6) for turn in range(7)] == [0] * 5 + [ledger.CROWDED] * 2

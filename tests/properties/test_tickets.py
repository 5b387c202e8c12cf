import json

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from msgspec import Raw
from msgspec.structs import replace

from gateway.federation.tickets import Tickets
from gateway.protocol.calls import Call, Caller, Outcome
from gateway.protocol.faults import Refusal
from gateway.protocol.jsonrpc import raw
from gateway.protocol.seal import Seal
from tests.properties.invariants import KEY
from tests.wire.chunks import seeded

words = st.text('ab",:é', max_size=3)
values = st.recursive(
    st.none() | st.integers() | words, lambda inner: st.lists(inner) | st.dictionaries(words, inner), max_leaves=4
)
callers = st.builds(Caller, words, st.lists(words, max_size=2).map(tuple), words, st.booleans())
requests = st.tuples(callers, words, words, st.dictionaries(words, values, max_size=3))


def call_of(caller, method, name, arguments):
    return Call(method, caller, {"arguments": raw(arguments)}, name=name)


def issued(call, state=None):
    tickets = Tickets(Seal(KEY), "node", 60)
    return tickets, tickets.issue(call, "app", None, Outcome({"requestState": raw(state)})).fields["requestState"]


@seeded
@given(requests, st.none() | st.text())
def test_a_ticket_gives_back_the_apps_state_once_however_the_arguments_are_respelled(request_, state):
    call = call_of(*request_)
    tickets, text = issued(call, state)
    retry = replace(call, params={"arguments": Raw(json.dumps(request_[-1], sort_keys=True, indent=1).encode())})
    ticket = tickets.read(retry, text)
    assert (ticket.app, ticket.round, ticket.state) == ("app", 1, state)
    tickets.redeem(retry, ticket)
    with pytest.raises(Refusal):
        tickets.redeem(retry, ticket)


@seeded
@given(requests, requests, st.sets(st.integers(0, 3), min_size=1))
def test_a_ticket_is_void_for_a_request_that_differs_in_any_part(one, donor, parts):
    other = tuple(donor[index] if index in parts else part for index, part in enumerate(one))
    assume(other != one)
    tickets, text = issued(call_of(*one))
    with pytest.raises(Refusal):
        tickets.read(call_of(*other), text)


@seeded
@given(st.integers(0, 999), st.integers(0, 2), st.text("AB-_+/= \né", max_size=2))
def test_a_ticket_is_void_after_any_edit(place, length, insertion):
    call = call_of(Caller("ann"), "tools/call", "tool", {})
    tickets, text = issued(call)
    text = json.loads(bytes(text))
    place %= len(text) + 1
    edited = text[:place] + insertion + text[place + length :]
    if edited == text:
        assert tickets.read(call, raw(edited)).app == "app"
    else:
        with pytest.raises(Refusal):
            tickets.read(call, raw(edited))

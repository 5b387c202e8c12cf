import json

from hypothesis import given
from hypothesis import strategies as st

from gateway.protocol.jsonrpc import decode_from_app, id_at_either_end, read_from_client, response
from tests.wire.chunks import seeded

ids = st.integers(-(2**63), 2**63 - 1) | st.text("1a-", max_size=4)
decoys = st.sampled_from([{"id": 7}, {"a": {"id": 7}}, {"a": '"id":7}'}, {"id": 7, "jsonrpc": "2.0"}, {}])


@seeded
@given(ids | st.text(), st.integers(-(10**40), 10**40), st.sampled_from(["", ".10", "E+400"]))
def test_ids_and_numbers_come_back_as_they_were_sent(request_id, whole, tail):
    params = f'{{"n":{whole}{tail}}}'
    message = read_from_client(
        f'{{"jsonrpc":"2.0","id":{json.dumps(request_id)},"method":"m","params":{params}}}'.encode()
    )
    reply = response(message.id, message.params)
    assert (json.loads(reply)["id"], reply.endswith(f'"result":{params}}}'.encode())) == (request_id, True)


@seeded
@given(ids, decoys, st.permutations(["jsonrpc", "id", "result"]), st.sampled_from([None, 1]))
def test_the_id_of_a_message_too_long_to_read_is_never_one_from_its_result(request_id, decoy, order, indent):
    parts = {"jsonrpc": "2.0", "id": request_id, "result": {"first": decoy, "long": "x" * 600} | decoy}
    data = json.dumps({name: parts[name] for name in order}, indent=indent).encode()
    assert id_at_either_end(data[:256], data[-256:]) == request_id


@seeded
@given(st.lists(st.sampled_from(["\ud83d", "\ude00", "\\", "u", "d83d", "\\ud83d", "é", '"'])).map("".join))
def test_half_a_surrogate_pair_from_an_app_is_replaced_and_nothing_else_is(text):
    message = decode_from_app(json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"a": text}}).encode())
    assert json.loads(bytes(message.result["a"])) == text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

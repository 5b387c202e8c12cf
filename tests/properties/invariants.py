"""What holds of each parser whatever it is fed. Each function takes bytes, and raises if the parser is wrong."""

import json
import re
from decimal import Decimal

from msgspec import Raw

from gateway.federation.tickets import Tickets
from gateway.pii import Engine
from gateway.protocol import headers, items, jsonrpc, names
from gateway.protocol.calls import Call, Caller, Mirror, Outcome
from gateway.protocol.faults import Fault
from gateway.protocol.seal import Seal
from gateway.wire.http1 import Http1
from gateway.wire.lines import Lines
from gateway.wire.sse import Events
from gateway.wire.transport import BadFraming
from gateway.wire.zap import Zap
from tests.puppet import zap as frames
from tests.wire.test_responses import Surroundings, streamed

KEY = bytes(range(64))
MIRROR = Mirror(b"Mcp-Param-A", ("a",))
_PII = Engine(KEY, {"EMPLOYEE": r"\bEMP-\d{6}\b"}, ["salary", "name"])
_TICKETS = Tickets(Seal(KEY), "node", 60)


def _in_pieces(data):
    size = 1 + sum(data) % 7
    return [data[at : at + size] for at in range(0, len(data), size)]


def _exact(data):
    """JSON, with numbers as they are spelled."""
    return json.loads(bytes(data), parse_int=lambda text: (text,), parse_float=lambda text: (text,))


def _as_member(data):
    """The value as it would come out of a client's envelope, or None if that would be refused."""
    try:
        message = jsonrpc.read_from_client(b'{"jsonrpc":"2.0","method":"m","params":{"a":%b}}' % data)
    except jsonrpc.BadEnvelope:
        return None
    return (message.params or {}).get("a")


def _response(framing, data):
    whole, cut = Surroundings(framing, [data]), Surroundings(framing, _in_pieces(data))
    assert whole.end in (None, "complete", BadFraming)
    assert whole.result == cut.result or whole.end is cut.end is BadFraming
    assert not whole.idle or whole.end == "complete"


def zap(data):
    _response(Zap, data)


def http(data):
    _response(Http1, data)


def sse(data):
    """Against a plain reading of the HTML standard. The door also drops a byte order mark after the first line."""
    expected, name, values = [], b"", []
    for line in re.split(rb"\r\n|\r|\n", data)[:-1]:
        field, _, value = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
        if not line:
            expected += [(name or b"message", b"\n".join(values))] if values else []
            name, values = b"", []
        elif field == b"data":
            values.append(value.removeprefix(b" "))
        elif field == b"event":
            name = value.removeprefix(b" ")
    events = Events(len(data))
    assert [event for piece in _in_pieces(data) for event in events.feed(piece)] == expected


def lines(data):
    seen, limit = [], 1 + len(data) // 2
    reader = Lines(limit, seen.append, lambda start, end: seen.append((start, end)))
    for piece in _in_pieces(data + b"\n"):
        reader.feed(piece)
    assert seen == [line if len(line) <= limit else (line[:256], line[-256:]) for line in data.split(b"\n")]


def envelope(data):
    """What is accepted means what it means to another parser, and what is refused can be told so."""
    jsonrpc.id_at_either_end(data[:256], data[-256:])
    try:
        message = jsonrpc.read_from_client(data)
    except jsonrpc.BadEnvelope as refusal:
        assert json.loads(jsonrpc.error_response(refusal.request_id, refusal))["error"]["code"] in (-32700, -32600)
        return
    document = _exact(data)
    if isinstance(message, list):
        assert list(map(_exact, message)) == document
    else:
        assert message.method == document.get("method")
        assert _exact(jsonrpc.encode(message.params)) == document.get("params")


def app_envelope(data):
    """Whatever is taken from an app can be spliced into a reply that strict clients read."""
    try:
        message = jsonrpc.decode_from_app(data)
    except jsonrpc.UNREADABLE:
        return
    json.dumps(_exact(jsonrpc.response(1, message.result)), ensure_ascii=False).encode()


def ticket(data):
    """Any arguments can be given a ticket, and no other text is one."""
    if (value := _as_member(data)) is None:
        return
    call = Call("tools/call", Caller("ann"), {"arguments": Raw(b'{"a":%b}' % bytes(value))}, name="tool")
    try:
        state = _TICKETS.issue(call, "app", None, Outcome({})).fields["requestState"]
    except Fault:
        return
    _TICKETS.redeem(call, _TICKETS.read(call, state))
    try:
        _TICKETS.read(call, value)
    except Fault:
        return
    raise AssertionError("it took a ticket that it never issued")


def mirror(data):
    """A header for an app is one line that the door itself accepts; a client's passes only if it says the same."""
    headers.unwrap(data)
    if (value := _as_member(data)) is not None:
        params = {"arguments": Raw(b'{"a":%b}' % bytes(value))}
        block = headers.mirror_lines((MIRROR,), params)
        assert re.fullmatch(rb"(Mcp-Param-A: ([!-~]([ -~]*[!-~])?)?\r\n)?", block)
        headers.check_mirrors((MIRROR,), params, {name.lower(): text for name, text in headers.pairs(block)})
    try:
        headers.check_mirrors((MIRROR,), {"arguments": Raw(b'{"a":10}')}, {b"mcp-param-a": data})
    except Fault:
        return
    assert re.fullmatch(r"[-+.eE0-9]+", text := headers.unwrap(data)) and Decimal(text) == 10


def item(data):
    """An item is refused, or mended once and for all, with its name and its unknown members as they were."""
    if (value := _as_member(data)) is None:
        return
    for kind in names.LISTS.values():
        try:
            mended, fields = items.mend(kind, value)
            if kind is names.TOOLS:
                items.mirrors_of(fields["inputSchema"])
        except (items.Malformed, *jsonrpc.UNREADABLE):
            continue
        assert bytes(items.mend(kind, mended)[0]) == bytes(mended)
        touched = {"annotations", "execution", "icons", "arguments", "inputSchema", "outputSchema"}
        kept = {name: part for name, part in _exact(value).items() if part is not None and name not in touched}
        assert {name: part for name, part in _exact(mended).items() if name not in touched} == kept


def pii(data):
    """The bytes as JSON if they are that, and as a text in any case."""
    for value in filter(None, (_as_member(data), json.dumps(data.decode(errors="replace")).encode())):
        concealed, count = _PII.conceal(value, "ann", "crm") or (value, 0)
        _exact(concealed)
        restored, undone = _PII.restore(concealed, "ann", "crm") or (concealed, 0)
        assert (_exact(restored), undone) == (_exact(value), count)
        assert _PII.restore(concealed, "bob", "crm", lenient=True) is None


_TYPE = [(b"Content-Type", b"application/json")]
_CALL = b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","arguments":{"b":[1.5,null,"\\u00e9"]}}}'
_TOOL = (
    b'{"name":"a","description":null,"annotations":{"title":null},"icons":[{"src":"x","theme":null}],'
    b'"inputSchema":{"properties":{"a":true,"b":{"type":"string","x-mcp-header":"B"}},"required":null},'
    b'"outputSchema":{"$defs":{"c":{"$anchor":"c"}},"anyOf":[{"$ref":"#/$defs/c"},{"$ref":"#/anyOf/0"}]}}'
)
_VALUES = [b'"a b"', b'"=?base64?MTA=?="', b"10", b"-1.5e3", b"true", b'{"b":[1,2.0,"\\n"]}']
# Sound inputs, for a search to start from.
SEEDS = {
    zap: [frames.response(200, _TYPE, b"{}"), streamed(200, _TYPE, [b"{", b"}"])],
    http: [
        b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}",
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
        b"2\r\n{}\r\n0\r\nA: b\r\n\r\n",
    ],
    sse: [b"\xef\xbb\xbfevent: endpoint\r\ndata: a\ndata\r\r: b\n\ndata:c\n\n"],
    lines: [b"a\nbcd\r\n\n" + b"e" * 600 + b"\nf"],
    envelope: [_CALL, b"[%b,1]" % _CALL, b'{"id":"a","result":{},"jsonrpc":"2.0"}'],
    app_envelope: [b'{"jsonrpc":"2.0","id":1,"result":{"a":"\\ud83d\\ude00\\ud83d \\\\ud83d \\udc00"}}'],
    ticket: _VALUES,
    mirror: [*_VALUES, b"=?base64?MTA=?="],
    item: [_TOOL, b'{"name":"a","uri":"b:c","uriTemplate":"b:{c}","arguments":[{"name":"d","title":null}]}'],
    pii: [
        b'{"name":"Ann","salary":[5,true],"a":"ann@x.io 4242424242424242 +14158672309 EMP-123456 [PII_EMAIL_a]"}',
        b'["{\\"name\\": \\"Zo\\\\u00eb\\", \\"ssn\\": 536228741}","ann\\u0040x.io NL91ABNA0417164300"]',
    ],
}

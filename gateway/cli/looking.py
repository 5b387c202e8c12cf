"""`tools` and `call`: look and try, from a terminal."""

import sys

from gateway.cli.client import CannotAsk, DoorClient, read_list
from gateway.cli.terminal import complain, print_json, printable, table
from gateway.protocol import names
from gateway.protocol.calls import Fields, Outcome
from gateway.protocol.jsonrpc import UNREADABLE, decode_fields, encode, peek


def tools(client: DoorClient, *, as_json: bool) -> int:
    result = client.ask(names.TOOLS.method, {})
    listed = read_list(client, result)
    if as_json:
        print_json(result)
        return 0
    owned = {} if listed.report.mode else listed.catalog.tools
    rows = []
    for tool in peek(listed.fields["tools"], list[Fields], []):
        name, description = (peek(tool.get(key), str, "") for key in ("name", "description"))
        rows.append((name, owned[name].app if name in owned else "", description.strip().partition("\n")[0][:120]))
    table(("TOOL", "APP", "DESCRIPTION"), rows, cut=True)
    for absent in listed.report.unavailable:
        print(printable(f"unavailable: {absent.app} ({absent.reason}: {absent.error})"))
    for withheld in listed.report.withheld:
        print(printable(f"withheld: {withheld.app}'s {withheld.name} ({withheld.reason})"))
    return 0


def call(client: DoorClient, tool: str, arguments: str, *, as_json: bool) -> int:
    try:
        given = decode_fields(sys.stdin.read() if arguments == "-" else arguments)
    except (*UNREADABLE, UnicodeEncodeError) as error:
        complain(f"""the arguments must be a JSON object, such as '{{"name": "value"}}': {error}""")
        return 2
    try:
        result = client.ask(names.CALL_TOOL, {"name": tool, "arguments": given})
    except CannotAsk as error:
        if error.status != 200:
            raise
        if as_json:
            print_json(encode({"error": {"code": error.code, "message": str(error)}}))
        complain(str(error))
        return 1
    outcome = Outcome(decode_fields(result))
    if as_json:
        print_json(result)
    elif outcome.needs_input:
        complain(f"{tool} asks for input, which this command cannot give")
    else:
        _print_result(outcome.fields)
    return int(outcome.is_error or outcome.needs_input)


def _print_result(fields: Fields) -> None:
    blocks = peek(fields.get("content"), list[Fields], [])
    for block in blocks:
        kind, mime_type, uri = (peek(block.get(key), str, "") for key in ("type", "mimeType", "uri"))
        text = peek(block.get("text"), str, f"[{' '.join(filter(None, (kind, mime_type, uri)))}]")
        print(printable(text, keep="\n\t"))
    if not blocks and "structuredContent" in fields:
        print_json(bytes(fields["structuredContent"]))

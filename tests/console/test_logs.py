"""The door's log: JSON in a file, readable on a terminal, and without secrets."""

import json
import os
import pty
import re
import subprocess

from tests.door import FLEETDOOR, environment, eventually, write_config
from tests.guards.people import KEYS, Person
from tests.puppet import moves


def test_a_failed_call_is_logged_with_the_id_that_its_response_carries(puppet, door_for):
    app = puppet("buy")
    door = door_for({"shop": app.config})
    door.call("buy")
    app.on["tools/call"] = moves.status(503)
    sent = [{}, {"X-Request-Id": "order-7"}, {"X-Request-Id": "not an id"}]
    minted, kept, replaced = (
        door.post("tools/call", {"name": "buy"}, headers=headers).headers["x-request-id"] for headers in sent
    )
    assert kept == "order-7"
    assert all(re.fullmatch("[0-9a-f]{16}", each) for each in (minted, replaced))
    logged = [(entry["level"], entry["app"], entry["request_id"]) for entry in door.logged("call failed")]
    assert logged == [("warning", "shop", each) for each in (minted, kept, replaced)]


def test_calls_that_succeed_are_not_logged(puppet, door_for):
    door = door_for({"shop": puppet("buy").config})
    eventually(lambda: "Paste into" in door.output)
    before = door.output
    door.call("buy")
    assert door.output == before


def test_no_key_token_or_argument_reaches_the_log(puppet, door_for):
    token, argument = "tok-0123456789abcdef", "the-private-argument"
    app = puppet("buy", launched=True)
    door = door_for({"shop": app.config | {"env": {"API_TOKEN": "${TOKEN}"}}}, env={"TOKEN": token}, auth=KEYS)
    admin = Person(door, "admin")
    admin.call("buy", {"note": argument})
    app.processes[0].stderr(f"signing in with {token}\n".encode())
    app.on["*"] = moves.status(500, f"bad token {token}".encode())
    assert admin.call("buy", {"note": argument})["isError"]
    assert door.client(key="fd_mistyped_0123456789").post("tools/list").status_code == 401
    assert [entry["line"] for entry in eventually(lambda: door.logged("app output"))] == ["signing in with [redacted]"]
    door.stop()
    assert [secret for secret in (token, argument, admin.key, "fd_mistyped") if secret in door.output] == []


def logged_through(descriptors, puppet, directory):
    """The log of a door whose app prints a line that would clear a terminal."""
    reader, writer = descriptors
    app = puppet("buy", launched=True)
    app.on_start = lambda process: process.stderr(b'\x1b[2J"hello"\n')
    write_config(directory, {"shop": app.config})
    argv, lines = [*FLEETDOOR, "serve"], []
    door = subprocess.Popen(argv, cwd=directory, env=environment(directory), stdout=subprocess.DEVNULL, stderr=writer)
    os.close(writer)
    with door, os.fdopen(reader) as log:
        try:
            while not (lines and "hello" in lines[-1]):
                lines.append(log.readline())
                assert lines[-1], lines
        finally:
            door.terminate()
            door.wait(30)
    return lines


def test_off_a_terminal_every_line_is_json(puppet, tmp_path):
    entries = [json.loads(line) for line in logged_through(os.pipe(), puppet, tmp_path)]
    assert all(entry.keys() >= {"timestamp", "level", "event"} for entry in entries)
    assert (entries[-1]["event"], entries[-1]["line"]) == ("app output", '\x1b[2J"hello"')


def test_on_a_terminal_lines_are_readable_and_an_apps_escapes_stay_text(puppet, tmp_path):
    line = re.sub(r"\x1b\[\d+m", "", logged_through(pty.openpty(), puppet, tmp_path)[-1])
    assert re.fullmatch(r"""\d\d:\d\d:\d\d \[info *\] app output +app='shop' line='\\x1b\[2J"hello"'\n""", line)

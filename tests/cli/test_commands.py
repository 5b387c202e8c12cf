import json
import re
from urllib.parse import urlsplit

import pytest

from tests.door import UNAVAILABLE, Door, eventually, fleetdoor, write_config
from tests.puppet import moves, text, tool


@pytest.fixture(scope="module")
def app(module_puppet):
    return module_puppet()


@pytest.fixture(scope="module")
def _door(module_puppet, module_door_for, app):
    down = module_puppet(listening=False)
    return module_door_for({"web": app.config, "down": down.config, "git": module_puppet("log", "fetch").config})


@pytest.fixture
def door(_door, app):
    app.reset(tool("fetch", description="Gets a \x1b[31mpage.\nMore."))
    return _door


def test_tools_prints_a_table_and_what_is_missing_from_it(door):
    done = door.command("tools")
    header, fetch, log, unavailable, withheld = done.stdout.splitlines()
    assert (done.returncode, header.split(), log.split()) == (0, ["TOOL", "APP", "DESCRIPTION"], ["log", "git"])
    assert re.split(r"\s\s+", fetch) == ["fetch", "web", r"Gets a \x1b[31mpage."]
    assert unavailable.startswith("unavailable: down")
    assert withheld.startswith("withheld: git's fetch")


def test_tools_json_is_the_doors_list(door, app, tmp_path):
    listed = json.loads(fleetdoor(tmp_path, "tools", door.url, "--json").stdout)
    assert listed["tools"] == [*app.tools, tool("log")]
    assert [entry["app"] for entry in listed["_meta"][UNAVAILABLE]] == ["down"]


def test_call_prints_the_text_of_the_result(door, app):
    app.on["tools/call"] = moves.result(text("two\nlines \x1b]0;title\x07 é"))
    done = door.command("call", "fetch")
    assert (done.returncode, done.stdout) == (0, "two\nlines \\x1b]0;title\\x07 é\n")
    assert app.received("tools/call")[0].params["arguments"] == {}


def test_call_json_keeps_the_arguments_and_the_result_exact(door, tmp_path):
    arguments = {"n": 10**30, "word": "é"}
    done = fleetdoor(tmp_path, "call", "fetch", "-", "--url", door.url, "--json", stdin=json.dumps(arguments, indent=1))
    assert json.loads(done.stdout)["structuredContent"] == {"name": "fetch", "arguments": arguments}


def test_call_exits_1_when_the_tool_fails_or_is_unknown(door, app):
    app.on["tools/call"] = moves.result(text("no such page", isError=True))
    failed, unknown = door.command("call", "fetch", '{"url": "x"}'), door.command("call", "nope")
    assert (failed.returncode, failed.stdout) == (1, "no such page\n")
    assert (unknown.returncode, "nope" in unknown.stderr, "down" in unknown.stderr) == (1, True, True)


@pytest.mark.parametrize("arguments", [["fetch", "{url: x}"], ["fetch", "[1]"], ["fetch\udcff"]], ids=ascii)
def test_call_exits_2_for_what_it_cannot_send(door, app, arguments):
    done = door.command("call", *arguments)
    assert (done.returncode, len(done.stderr.splitlines()), app.received("tools/call")) == (2, 1, []), done.stderr


@pytest.mark.parametrize("command", [["tools"], ["call", "fetch"]])
def test_with_no_door_a_command_exits_2(tmp_path, command):
    done = fleetdoor(tmp_path, *command)
    assert (done.returncode, done.stdout, "fleetdoor serve" in done.stderr) == (2, "", True)


def test_check_accepts_a_sound_config_and_starts_nothing(puppet, tmp_path):
    app = puppet(transport="stdio")
    write_config(tmp_path, {"git": app.config})
    done = fleetdoor(tmp_path, "check")
    assert (done.returncode, "git" in done.stdout, app.processes) == (0, True, [])
    assert not (tmp_path / "state").exists()


def test_check_fails_when_there_is_no_config(tmp_path):
    done = fleetdoor(tmp_path, "check")
    assert (done.returncode, "fleetdoor.toml" in done.stderr) == (2, True)


def test_serve_prints_each_apps_state_and_what_to_paste(puppet, tmp_path):
    apps = {"fine": puppet(transport="stdio").config, "broken": {"command": "no-such-command"}}
    write_config(tmp_path, apps, {"listen": "unix:unused.sock"})
    door = Door(tmp_path, "--listen", "127.0.0.1:0")
    try:
        snippet = eventually(lambda: re.search(r'\{"mcpServers".*\}\n', door.output))[0]
    finally:
        door.stop()
    assert json.loads(snippet)["mcpServers"]["fleetdoor"]["url"] == door.url
    assert re.search(r"\n +fine +up\n +broken +down: .*no-such-command", door.output)


def test_serve_exits_2_when_its_address_is_taken(door, tmp_path):
    write_config(tmp_path, {}, {"listen": (address := urlsplit(door.url).netloc)})
    done = fleetdoor(tmp_path, "serve")
    assert (done.returncode, address in done.stderr, len(done.stderr.splitlines())) == (2, True, 1)


@pytest.mark.parametrize("server", [{"state_dir": "precious"}, {"listen": "unix:precious"}], ids=str)
def test_serve_exits_2_and_spares_a_file_that_is_in_its_way(tmp_path, server):
    (tmp_path / "precious").write_text("keep me")
    write_config(tmp_path, {}, server)
    done = fleetdoor(tmp_path, "serve")
    assert (done.returncode, "precious" in done.stderr, len(done.stderr.splitlines())) == (2, True, 1), done.stderr
    assert (tmp_path / "precious").read_text() == "keep me"

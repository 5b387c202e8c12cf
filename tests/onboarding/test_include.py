import pytest

from gateway.config.load import load
from gateway.config.schema import ConfigError

RUN = {"command": "x"}


def including(machine, files, rest=""):
    paths = [str(machine.write(file, {"mcpServers": servers})) for file, servers in files.items()]
    return machine.load(f"include = {paths}\n{rest}", "fleetdoor.toml")


def test_the_configs_own_apps_come_first_and_replace_their_namesakes(machine):
    config = including(machine, {"1.json": {"a": RUN, "b": RUN}, "2.json": {"c": RUN}}, '[apps.b]\ncommand = "mine"')
    assert [(name, app.command) for name, app in config.apps.items()] == [("b", "mine"), ("a", "x"), ("c", "x")]
    assert [file.name for file in config.files] == ["fleetdoor.toml", "1.json", "2.json"]


def test_a_table_with_no_command_amends_an_included_app(machine):
    servers = {"a": RUN | {"env": {"A": "1"}, "disabledTools": ["rm"]}, "b": RUN, "c": RUN | {"disabled": True}}
    changes = 'a = { prefix = "p_", env = { B = "2" }, exclude_tools = ["mv"] }\nb.disabled = true\nc.disabled = false'
    config = including(machine, {"1.json": servers}, f"[apps]\n{changes}")
    app = config.apps["a"]
    assert (app.prefix, app.env, app.exclude_tools) == ("p_", {"A": "1", "B": "2"}, ["rm", "mv"])
    assert (list(config.apps), config.disabled) == (["a", "c"], {"b"})


def test_an_amended_app_that_its_client_dropped_takes_down_only_itself(machine):
    config = including(machine, {"1.json": {"a": RUN}}, '[apps.gone]\nprefix = "p_"')
    assert (list(config.apps), list(config.problems)) == (["gone", "a"], ["gone"])


def test_one_server_in_two_clients_is_one_app_unless_its_directory_matters(machine):
    servers = {"same": RUN, "here": RUN | {"args": ["."]}, "unset": {"command": "${SAMPLE_UNSET}"}}
    config = including(machine, {machine.user_file(client): servers for client in ("claude-desktop", "cursor")})
    assert list(config.apps) == ["same", "here", "unset", "here@cursor"]


def test_another_server_of_the_same_name_is_named_and_waits_to_be_asked_for(machine):
    files = {".mcp.json": {"a": RUN}, ".cursor/mcp.json": {"a": {"command": "y"}}}
    assert '[apps."a@cursor"]' in including(machine, files).problems["a@cursor"]
    config = including(machine, files, '[apps."a@cursor"]\nprefix = "y_"')
    assert ({name: app.command for name, app in config.apps.items()}, config.problems) == (
        {"a": "x", "a@cursor": "y"},
        {},
    )


def test_a_server_disabled_in_one_client_is_served_from_the_other(machine):
    config = including(machine, {"1.json": {"a": RUN | {"disabled": True}}, "2.json": {"a": {"command": "y"}}})
    assert [app.command for app in config.apps.values()] == ["y"]


def test_servers_start_where_their_client_would_start_them(machine, monkeypatch):
    desktop = machine.user_file("claude-desktop")
    files = ["other/.cursor/mcp.json", "other/.mcp.json", machine.user_file("gemini"), desktop, "loose/servers.json"]
    monkeypatch.chdir(machine.home)
    config = including(machine, {file: {str(number): RUN} for number, file in enumerate(files)})
    places = [machine.project / "other"] * 2 + [machine.project, desktop.parent, machine.project / "loose"]
    assert [app.cwd for app in config.apps.values()] == list(map(str, places))


def test_a_door_on_another_config_is_an_app_and_skips_itself_there(machine):
    entry = {"command": "fleetdoor", "args": ["stdio"]}
    assert including(machine, {"1.json": {"door": entry}}).apps == {}
    assert list(load(machine.project / "1.json").apps) == ["door"]


def test_a_missing_include_stops_the_door(machine):
    with pytest.raises(ConfigError, match=r"fleetdoor.toml: include: .*/absent.json: cannot be read"):
        machine.load('include = ["absent.json"]', "fleetdoor.toml")


def test_an_amendment_mends_what_the_door_asks_beyond_the_client(machine):
    files = {"1.json": {"a": {"url": "https://h/", "oauth": {"clientId": "me", "clientSecret": "s"}}}}
    assert list(including(machine, files).problems) == ["a"]
    config = including(machine, files, '[apps.a.oauth]\ngrant = "authorization_code"\nissuer = "https://id/"')
    assert (config.problems, config.apps["a"].oauth.client_secret) == ({}, "s")

"""A bad config stops start-up with the file, the key and the likely fix."""

import pytest

from gateway.config.load import load
from gateway.config.schema import ConfigError
from tests.door import fleetdoor

URL = '[apps.a]\nurl = "http://127.0.0.1:1/mcp"\n'
BAD = [
    ("[sever]", "sever", "'server'"),
    ("[server]\nlist_timout = 5", "server.list_timout", "'list_timeout'"),
    ('[apps.a]\ncomand = "x"', "apps.a.comand", "'command'"),
    ('[apps.a]\ncomand = "${NOT_SET_ANYWHERE}"', "apps.a.comand", ""),
    ('[apps.a]\nsocket = "a.sock"\nwire = "zapp"', "apps.a.wire", "'zap'"),
    ('[auth]\nmode = "non"', "auth.mode", "'none'"),
    ("server = 1", "server", "table"),
    ("apps = []", "apps", "[apps.NAME]"),
    ('[[apps.a]]\nurl = "${NOT_SET_ANYWHERE}"', "apps.a", ""),
    ('[[apps]]\nenv = { A = "${NOT_SET_ANYWHERE}" }', "apps", ""),
    *((f"[server]\nlist_timeout = {value}", "server.list_timeout", "") for value in ("0", "-1", "nan", "inf", '"5s"')),
    ("[server]\nmax_body_size = 1.5", "server.max_body_size", "whole number"),
    ("[server]\nmax_starts = true", "server.max_starts", "whole number"),
    *((f'[server]\nlisten = "{value}"', "server.listen", "127.0.0.1:8200") for value in ("here", "a:70000", "unix:")),
    ('[server]\nlisten = "http://127.0.0.1:8200"', "server.listen", "127.0.0.1:8200"),
    *(
        (f'[server]\nlisten = "{host}:0"\n[auth]\nmode = "none"', "auth.mode", "loopback")
        for host in ("0.0.0.0", "[::]")
    ),
    ('[server]\nbase_path = "mcp"', "server.base_path", ""),
    ('[server]\nbase_path = "/mcp\\n"', "server.base_path", ""),
    ('[server]\nstate_dir = "${NOT_SET_ANYWHERE}"', "server.state_dir", "NOT_SET_ANYWHERE"),
    ('[server]\nstate_dir = "a\\u0000b"', "server.state_dir", ""),
    ('[server]\nallowed_origins = ["*"]', "server.allowed_origins", "https://"),
    ('[server]\nallowed_hosts = ["https://door.example.com"]', "server.allowed_hosts", "door.example.com"),
    ("[apps.a]", "apps.a", "command"),
    (URL + 'command = "x"', "apps.a", "one of"),
    ('[apps."a/b"]\ncommand = "x"', "apps.a/b", "slash"),
    ('[apps.a]\nrun = "python app.py"', "apps.a.run", "list"),
    ('[apps.a]\ncommand = "x"\nlazy = "perhaps"', "apps.a.lazy", "true or false"),
    (URL + "lazy = true", "apps.a.lazy", "does nothing"),
    ('[apps.a]\ncommand = "x"\nheaders = { A = "b" }', "apps.a.headers", "does nothing"),
    *(
        (f'[apps.a]\nurl = "{url}"', "apps.a.url", "https://")
        for url in ("a.example", "ftp://a", "http://[", "http://a:x")
    ),
    ('[apps.a]\nurl = "https://user:pw@a.example"', "apps.a.url", "Authorization"),
    (f'[apps.a]\nsocket = "/{"s" * 200}"', "apps.a.socket", "shorter"),
    ('[apps.a]\nsocket = "/a\\u0000b"', "apps.a.socket", ""),
    ('[apps.a]\ncommand = "x"\nargs = ["a\\u0000b"]', "apps.a.args", ""),
    (URL + 'prefix = "my app"', "apps.a.prefix", ""),
    (URL + 'prefix = "app_\\n"', "apps.a.prefix", ""),
    (URL + 'headers = { A = "b\\r\\nC: d" }', "apps.a.headers.A", "line break"),
    (URL + 'headers = { "A B" = "c" }', "apps.a.headers", "header name"),
    (URL + 'headers = { Content-Length = "1" }', "apps.a.headers", "remove"),
    *(
        (URL + f'forward_headers = ["{name}"]', "apps.a.forward_headers", "remove")
        for name in ("Authorization", "cookie", "X-User-Id", "X_User_Id", "X-User-IsAdmin", "Origin", "Mcp-Session-Id")
    ),
    ("[server\n", "line 1", "TOML"),
    ("a = " + "[" * 5000, "", "TOML"),
    ("[server]\nmax_starts = " + "9" * 5000, "", ""),
]


@pytest.mark.parametrize(("text", "key", "fix"), BAD, ids=[text[-50:] for text, _, _ in BAD])
def test_a_bad_config_is_refused_with_the_file_the_key_and_the_fix(tmp_path, text, key, fix):
    path = tmp_path / "bad.toml"
    path.write_text(text)
    with pytest.raises(ConfigError) as refusal:
        load(path)
    place, _, problem = str(refusal.value).partition(": ")
    assert (place, key in problem, fix in problem) == (str(path), True, True), problem


def test_a_misspelt_key_stops_serve_and_fails_check(tmp_path):
    (tmp_path / "fleetdoor.toml").write_text("[server]\nlist_timout = 5")
    for command in ("serve", "check"):
        done = fleetdoor(tmp_path, command)
        expected = "fleetdoor: fleetdoor.toml: server.list_timout: unknown key; did you mean 'list_timeout'?\n"
        assert (done.returncode, done.stdout, done.stderr) == (2, "", expected)


@pytest.mark.parametrize("name", ["missing.toml", "folder.toml", "latin.toml"])
def test_a_file_that_cannot_be_read_is_named(tmp_path, name):
    (tmp_path / "folder.toml").mkdir()
    (tmp_path / "latin.toml").write_bytes(b"# caf\xe9")
    with pytest.raises(ConfigError, match=name):
        load(tmp_path / name)

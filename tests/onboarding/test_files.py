"""What a client's file means."""

import json
import subprocess
import sys

import platformdirs
import pytest

from gateway import __version__
from gateway.config.clients.known import CLIENTS
from gateway.config.load import load
from gateway.config.schema import ConfigError
from tests.door import environment
from tests.onboarding.machine import SECRET

RUN = {"command": "x"}
CLEAN = '{\n"mcpServers": {"a": {"command": "x", "args": ["80", "3.10"], "env": {"N": "1", "B": "true"}}}\n}'


@pytest.mark.parametrize("client", CLIENTS)
def test_every_clients_sample_gives_the_same_fleet(machine, client):
    file = machine.sample(client)
    config = load(file)
    local, remote = config.apps.values()
    assert (list(config.apps), config.disabled, config.problems) == (["local", "remote"], {"off"}, {})
    assert (local.command, local.args, local.env) == ("server", ["--flag"], {"TOKEN": SECRET, "LEVEL": "3"})
    headers = {"Authorization": f"Bearer {SECRET}", "User-Agent": f"fleetdoor/{__version__}"}
    assert (remote.url, remote.headers) == ("http://127.0.0.1:1/mcp", headers)
    assert (config.files, config.state_dir) == ((file,), platformdirs.user_state_path("fleetdoor"))


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "// mine\n" + CLEAN.replace('"command"', '/* "url": "http://x", */ "command"'),
        CLEAN.replace("]", ",]").replace('"true"}}}', '"true",},},},'),
        CLEAN.replace('"80"', "80").replace('"3.10"', "3.10").replace('"1"', "1").replace('"true"', "true"),
        CLEAN.replace('"3.10"', "3.10 /* a version */"),
        CLEAN.replace('{"a"', '{"//": "mine", "a"').replace(
            '"command"', '"url": null, "alwaysAllow": ["t"], "command"'
        ),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_fleet(machine, saved):
    assert machine.load(saved).apps == machine.load(CLEAN).apps


def test_a_number_in_toml_keeps_its_spelling_as_text(machine):
    app = machine.load(
        '[apps.a]\ncommand = "x"\nargs = [3.10]\nenv = { V = 1.50 }\ncall_timeout = 0.5', "fleetdoor.toml"
    ).apps["a"]
    assert (app.args, app.env, app.call_timeout) == (["3.10"], {"V": "1.50"}, 0.5)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ('{\n"mcpServers": {"a": {} "b": {}}}', "is not valid JSON: line 2"),
        ("", "is empty"),
        ("[]", "expected an object"),
        ('{"mcpservers": {}}', "it has no mcpServers"),
        ('{"mcpServers": []}', "mcpServers: expected a table"),
        ('{"mcpServers": {"a": {}}, "mcpServers": {"b": {}}}', "mcpServers: is given twice"),
        ('{"mcpServers": {}, "mcp": {"excluded": "a"}}', "mcp.excluded: expected a list"),
    ],
)
def test_a_broken_file_says_where(machine, text, error):
    with pytest.raises(ConfigError, match=f"mcp.json: .*{error}"):
        machine.load(text)


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ({}, "has no command and no url"),
        ("npx", "expected an object"),
        (RUN | {"url": "http://h/"}, "has both command and url"),
        (RUN | {"args": "-y"}, "args: expected a list"),
        (RUN | {"args": [["-y"]]}, "args: expected text"),
        (RUN | {"disabled": "perhaps"}, "disabled: expected true or false"),
        (RUN | {"excludeTools": "rm"}, "excludeTools: expected a list"),
        (RUN | {"sandboxEnabled": True}, "sandboxEnabled: the door cannot honour this"),
        (RUN | {"deniedTools": ["rm"]}, "deniedTools: the door cannot honour this"),
        (RUN | {"isEnabled": False}, "isEnabled: the door cannot honour this"),
        (RUN | {"envFile": "absent.env"}, "absent.env: cannot be read"),
        (RUN | {"args": ["${env:SAMPLE_UNSET}"]}, "the variable SAMPLE_UNSET is not set"),
        (RUN | {"args": ["${input:api-key}"]}, "the variable FLEETDOOR_INPUT_API_KEY is not set"),
        (RUN | {"args": ["${config:editor.tabSize}"]}, "only the editor knows"),
        ({"type": "ws", "url": "ws://h/"}, "type: 'ws' is not supported"),
        ({"url": "https://h/", "oauth": {"clientId": "me", "clientSecret": "s"}}, "oauth: give issuer or token_url"),
        ({"url": "http://h/", "headers": {"A": "\ud83d"}}, "headers.A: has half of a surrogate pair"),
        ({"url": "h/mcp"}, "url: not an http or https URL"),
        ({"url": "http://h/", "headersHelper": "get-token"}, "headersHelper: the door cannot honour this"),
        ({"url": "unix:///s.sock#/other"}, "asks only at /mcp"),
    ],
)
def test_a_bad_entry_is_its_own_apps_problem(machine, entry, problem):
    config = machine.load({"mcpServers": {"bad": entry, "good": RUN}})
    assert (list(config.apps), list(config.problems)) == (["bad", "good"], ["bad"])
    assert config.problems["bad"].startswith("mcpServers.bad")
    assert problem in config.problems["bad"]


def test_a_disabled_entry_is_no_problem_however_bad(machine):
    config = machine.load({"mcpServers": {"a": {"disabled": True, "command": "${SAMPLE_UNSET}"}}})
    assert (config.apps, config.problems, config.disabled) == ({}, {}, {"a"})


def test_a_server_named_twice_in_one_file_is_a_problem(machine):
    config = machine.load('{"mcpServers": {"a": {"command": "x"}, "a": {"command": "y"}}}')
    assert config.problems == {"a": "mcpServers.a: is given twice; rename one"}


def test_a_name_from_a_registry_loses_its_slash(machine):
    assert list(machine.load({"servers": {"io.github.me/notes": RUN, "Mes données": RUN}}).apps) == [
        "io.github.me-notes",
        "Mes données",
    ]


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"url": "http://h/sse"}, {"type": "sse"}),
        ({"httpUrl": "http://h/sse"}, {"type": "http"}),
        ({"url": "http://h/events", "type": "sse", "env": {"A": "b"}}, {"type": "sse", "env": {}}),
        ({"url": "unix:///s.sock#/mcp"}, {"socket": "/s.sock", "url": ""}),
        ({"command": "npx -y 'my server'"}, {"command": "npx", "args": ["-y", "my server"]}),
        (RUN | {"args": ["$HOME", "${1}"]}, {"args": ["$HOME", "${1}"]}),
        (RUN | {"timeout": 500, "trust": False}, {"call_timeout": 0.5}),
        (RUN | {"timeout": 60}, {"call_timeout": 60}),
        (RUN | {"tool_timeout_sec": 1.5, "startup_timeout_sec": 20}, {"call_timeout": 1.5, "start_timeout": 20}),
        (
            RUN | {"includeTools": ["a*", "b(x)"], "excludeTools": ["[c]"]},
            {"include_tools": ["a[*]", "b"], "exclude_tools": ["[[]c]"]},
        ),
        (RUN | {"enabled_tools": [], "disabled_tools": ["c"]}, {"include_tools": [], "exclude_tools": ["c"]}),
        (RUN | {"disabledTools": ["c"], "tools": ["*"]}, {"include_tools": None, "exclude_tools": ["c"]}),
        (RUN | {"tools": ["a"]}, {"include_tools": ["a"]}),
    ],
)
def test_an_entrys_keys_become_the_apps(machine, entry, expected):
    app = machine.app(entry)
    assert {key: getattr(app, key) for key in expected} == expected


def test_codex_expands_nothing(machine):
    assert machine.load('[mcp_servers.a]\ncommand = "x"\nargs = ["${HOME}"]', "c.toml").apps["a"].args == ["${HOME}"]


def test_oauth_settings_carry_over(machine):
    oauth = machine.app({"url": "https://h/mcp", "auth": {"CLIENT_ID": "me", "scopes": ["read"]}}).oauth
    assert (oauth.grant, oauth.client_id, oauth.scopes) == ("authorization_code", "me", ["read"])


def test_files_that_an_entry_names_are_watched_and_their_values_secret(machine):
    env_file, token = (
        machine.write(".env", "\ufeffexport A='from the file'\r\nB=loses\r\n"),
        machine.write("t", "token\n"),
    )
    entry = RUN | {
        "envFile": "${workspaceFolder}/.env",
        "env": {"B": 2, "C": "${file:t}"},
        "cwd": "sub",
        "args": ["~/d"],
    }
    config = machine.load({"servers": {"a": entry}}, ".vscode/mcp.json")
    app = config.apps["a"]
    assert (app.env, app.cwd) == ({"A": "from the file", "B": "2", "C": "token"}, str(machine.project / "sub"))
    assert app.args == [str(machine.home / "d")]
    assert (config.files, config.secrets) == ((config.path, env_file, token), {"from the file", "loses", "token"})


@pytest.mark.parametrize("file", [".vscode/settings.json", "p.code-workspace"])
def test_servers_in_vscodes_settings_are_found(machine, file):
    settings = {"mcp": {"servers": {"a": RUN}}}
    assert list(machine.load(settings if file.endswith("json") else {"settings": settings}, file).apps) == ["a"]


def test_geminis_other_settings_restrict(machine):
    switches = machine.write(machine.home / ".gemini/mcp-server-enablement.json", {"c": {"enabled": False}})
    settings = {"mcp": {"allowed": ["A", "b", "C"], "excluded": ["B"]}, "tools": {"exclude": ["a__rm", "mv"]}}
    config = machine.load(settings | {"mcpServers": dict.fromkeys("abCd", RUN)}, ".gemini/settings.json")
    assert (list(config.apps), config.apps["a"].exclude_tools) == (["a"], ["rm", "mv"])
    assert config.files == (config.path, switches)


def test_claude_codes_other_files_restrict(machine):
    machine.write(".claude/settings.local.json", {"disabledMcpjsonServers": ["b"]})
    machine.write(machine.home / ".claude/settings.json", {"permissions": {"deny": ["mcp__c", "mcp__a__rm", "Bash"]}})
    machine.write(machine.user_file("claude-code"), {"projects": {str(machine.project): {"disabledMcpServers": ["d"]}}})
    config = machine.load({"mcpServers": dict.fromkeys("abcd", RUN)}, ".mcp.json")
    assert (list(config.apps), config.apps["a"].exclude_tools, len(config.files)) == (["a"], ["rm"], 4)


@pytest.mark.parametrize(("by_default", "included"), [(True, None), (False, ["ls"])])
def test_zeds_default_profile_restricts(machine, by_default, included):
    profile = {"enable_all_context_servers": by_default, "context_servers": {"a": {"tools": {"ls": True, "rm": False}}}}
    app = machine.app(RUN, root="context_servers", agent={"default_profile": "p", "profiles": {"p": profile}})
    assert (app.include_tools, app.exclude_tools) == (included, ["rm"])


def test_a_tool_that_zed_denies_is_left_out(machine):
    tools = {"mcp:a:rm": {"default": "deny"}, "mcp:a:ls": {"default": "allow"}, "mcp:b:mv": {"default": "deny"}}
    app = machine.app(RUN, root="context_servers", agent={"tool_permissions": {"tools": tools}})
    assert app.exclude_tools == ["rm"]


CODEX_ENTRY = '[mcp_servers.a]\ncommand = "x"\n'
ZED_ASKS = {"tool_permissions": {"tools": {"mcp:a:rm": {"default": "confirm"}}}}


@pytest.mark.parametrize(
    ("file", "content", "globs"),
    [
        ("c.toml", CODEX_ENTRY + 'tools.rm.approval_mode = "prompt"\ntools.ls.approval_mode = "approve"', ["a/rm"]),
        ("c.toml", CODEX_ENTRY + 'default_tools_approval_mode = "writes"', ["a/*"]),
        ("c.toml", CODEX_ENTRY + 'default_tools_approval_mode = "approve"', []),
        ("c.toml", CODEX_ENTRY + 'default_tools_approval_mode = "prompt"\nenabled = false', []),
        (".mcp.json", {"mcpServers": {"a": RUN}, "permissions": {"ask": ["mcp__a__rm", "mcp__ab", "Bash"]}}, ["a/rm"]),
        (".mcp.json", {"mcpServers": {"a": RUN}, "permissions": {"ask": ["mcp__a"]}}, ["a/*"]),
        ("z.json", {"context_servers": {"a": RUN}, "agent": ZED_ASKS}, ["a/rm"]),
    ],
)
def test_a_tool_that_its_client_asks_about_is_served_with_a_warning(machine, file, content, globs):
    done = machine.run("check", machine.write(file, content))
    warning = f"a: its client asks before it runs some tools, and the door asks only for a role with confirm = {globs}"
    assert (done.returncode, done.stderr.splitlines()) == (0, [warning] if globs else [])
    heeded = f'include = ["{machine.write(file, content)}"]\n[roles.admin]\nconfirm = {globs or []}'
    done = machine.run("check", machine.write("fleetdoor.toml", heeded))
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("line", "skipped"),
    [
        ("fleetdoor stdio", True),
        ("/opt/bin/fleetdoor stdio ./mcp.json", True),
        ("uvx fleetdoor@latest stdio mcp.json", True),
        ("uvx --from fleetdoor[all] fleetdoor serve --listen :1 mcp.json", True),
        ("uv run --directory sub fleetdoor stdio ../mcp.json", True),
        ("python3 -m gateway stdio mcp.json", True),
        ("sh -c 'exec fleetdoor stdio mcp.json'", True),
        ("npx -y mcp-remote http://localhost:8200/mcp", True),
        ("http://127.0.0.1:8200/v1/mcp", True),
        ("http://localhost:8200/v1/mcp/ide/", True),
        ("fleetdoor stdio other.toml", False),
        ("ssh box fleetdoor stdio", False),
        ("npx server-filesystem /src/fleetdoor", False),
        ("http://127.0.0.1:8201/v1/mcp", False),
        ("http://example.com:8200/v1/mcp", False),
    ],
)
def test_only_an_entry_for_this_very_door_is_skipped(machine, line, skipped):
    entry = {"url" if line.startswith("http") else "command": line}
    unset = {"env": {"K": "${FLEETDOOR_KEY}"}, "headers": {"K": "${FLEETDOOR_KEY}"}}
    config = machine.load({"mcpServers": {"door": entry | unset}})
    assert list(config.apps) == list(config.problems) == ([] if skipped else ["door"])


def test_a_large_plain_file_needs_neither_json5_nor_dotenv(machine):
    history = {f"/p/{number}": {"history": ["words " * 100] * 10} for number in range(1000)}
    file = machine.write(machine.user_file("claude-code"), json.dumps({"mcpServers": {"a": RUN}, "projects": history}))
    script = (
        "import pathlib, sys; from gateway.config.load import load;"
        "print(*load(pathlib.Path(sys.argv[1])).apps, *{'json5', 'dotenv'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, file], env=environment(machine.home)) == b"a\n"

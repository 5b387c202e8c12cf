"""The manual says what the code does."""

import re

import msgspec
import pytest
from typer.main import get_command

from gateway.cli import app
from gateway.config import schema
from gateway.config.load import load
from gateway.protocol.faults import Code, Reason
from gateway.supervisor.children import INHERITED
from tests.door import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SECTIONS = {
    "Top level": schema.Settings,
    "`[server]`": schema.Server,
    "`[server.tls]`": schema.Tls,
    "`[apps.NAME]`": schema.App,
    "`[apps.NAME.oauth]`": schema.OAuth,
    "`[auth]`": schema.Auth,
    "`[auth.oidc]`": schema.Oidc,
    "`[roles.NAME]`": schema.Role,
    "`[limits]`": schema.Limits,
    "`[pii]`": schema.Pii,
    "`[audit]`": schema.Audit,
    "`[views.NAME]`": schema.View,
    "`[telemetry]`": schema.Telemetry,
    "`[cluster]`": schema.Cluster,
}


def page(name):
    return (ROOT / "docs" / name).read_text()


def documented(heading):
    """Each key under a heading of the configuration page, and its default."""
    text = page("configuration.md").split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return {key: default.strip() for key, default in re.findall(r"^\| `(\w+)` \|([^|]*)\|", text, re.MULTILINE)}


def test_every_section_of_the_config_has_a_heading():
    assert set(SECTIONS.values()) == set(schema.Section.__subclasses__())


@pytest.mark.parametrize("heading", SECTIONS)
def test_the_documented_keys_and_defaults_are_the_real_ones(heading):
    fields = {field.name: field for field in msgspec.structs.fields(SECTIONS[heading])}
    tables = {re.sub(r"\W|NAME", "", name) for name in SECTIONS} if heading == "Top level" else set()
    assert documented(heading).keys() == fields.keys() - tables
    for key, default in documented(heading).items():
        assert (default == "required") == fields[key].required, key
        if re.fullmatch("`[^`]+`", default) and fields[key].default is not None:
            assert msgspec.json.decode(default.strip("`")) == getattr(_defaults(SECTIONS[heading]), key), key


def _defaults(kind):
    return kind(**{field.name: "" for field in msgspec.structs.fields(kind) if field.required})


def test_the_documented_environment_of_a_child_is_the_real_one():
    paragraph = page("configuration.md").split("of the door's environment only")[1].split("Pass a proxy")[0]
    assert set(re.findall("`(\\w+)`", paragraph)) == INHERITED


def test_the_example_config_loads(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCS_TOKEN", "token")
    (tmp_path / "fleetdoor.toml").write_text(page("configuration.md").split("```toml\n")[1].split("```")[0])
    config = load(tmp_path / "fleetdoor.toml")
    assert (list(config.apps), config.problems) == (["claims", "git", "docs"], {})


def test_the_documented_commands_and_options_exist_and_no_command_is_left_out():
    def leaves(command, words):
        if not hasattr(command, "commands") or command.invoke_without_command:
            yield words, {option for parameter in command.params for option in parameter.opts}
        for name, child in getattr(command, "commands", {}).items():
            yield from leaves(child, f"{words} {name}")

    real = dict(leaves(get_command(app), "fleetdoor"))
    usages = dict(re.findall(r"^\| `(fleetdoor(?: [a-z]+)+)(.*?)` \|", page("commands.md"), re.MULTILINE))
    assert usages.keys() == real.keys()
    for words, usage in usages.items():
        assert set(re.findall(r"--[a-z-]+", usage)) <= real[words], words


def test_the_documented_reasons_and_codes_are_the_real_ones():
    text = page("federation.md")
    assert set(re.findall(r"^\| `([a-z]+)` \|", text, re.MULTILINE)) == {"reason", *Reason}
    codes = {(int(code), int(status)) for code, status in re.findall(r"^\| (-\d+) \| (\d+) \|", text, re.MULTILINE)}
    assert codes == {kind.value[:2] for kind in Code if kind.value[0] > -32000}


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", path.read_text())
    assert [target for target in targets if not (path.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    assert set(re.findall(r"\]\(docs/([\w-]+\.md)", PAGES[0].read_text())) == {path.name for path in PAGES[1:]}

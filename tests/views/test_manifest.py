"""`GET /v1/manifest`, and the gate that holds a fleet to a saved one."""

import json
from types import SimpleNamespace

import pytest

from tests.puppet import moves, tool
from tests.views.talk import VIEWS, key_for


def taking(name, properties, required=(), **schema):
    return tool(name, inputSchema={"type": "object", "properties": properties, "required": [*required]} | schema)


TEXT = {"type": "string"}
READ = taking("read", {"id": TEXT, "page": TEXT}, ["id"]) | {"description": "Reads a note."}


@pytest.fixture(scope="module")
def shared(module_puppet, module_door_for):
    notes, mail = module_puppet(), module_puppet()
    sections = {"auth": {"mode": "keys"}, "roles": {"reader": {"allow": ["notes/read"]}}, "views": VIEWS}
    door = module_door_for({"notes": notes.config, "mail": mail.config}, **sections)
    keys = {role: key_for(door, role, role) for role in ("admin", "gate", "reader")}

    def get(role="admin", **headers):
        return door.http.get(f"{door.origin}/v1/manifest", headers={"Authorization": f"Bearer {keys[role]}"} | headers)

    return SimpleNamespace(door=door, notes=notes, mail=mail, keys=keys, get=get)


@pytest.fixture
def fleet(shared):
    shared.notes.reset(READ, "write")
    shared.mail.reset("send")
    return shared


@pytest.fixture
def saved(fleet, tmp_path):
    """Saves the manifest as it is now."""

    def save(role="admin"):
        (tmp_path / "manifest.json").write_bytes(fleet.get(role).content)
        return tmp_path / "manifest.json"

    return save


def judged(fleet, baseline, *arguments, **options):
    run = fleet.door.command("gate", *arguments, "--baseline", baseline, "--json", **options)
    changes = json.loads(run.stdout)["baseline"]["changes"]
    return run.returncode, [(change["tool"], change["detail"]) for change in changes]


def test_the_manifest_is_the_live_listing_by_app_with_its_digest_as_etag(fleet):
    response = fleet.get()
    assert response.json() == {
        "format": 1,
        "digest": response.headers["etag"].strip('"'),
        "whole": True,
        "unavailable": [],
        "withheld": [],
        "apps": {"notes": {"tools": [READ, tool("write")]}, "mail": {"tools": [tool("send")]}},
    }


def test_the_manifest_needs_a_key_and_shows_what_its_holder_may_see(fleet):
    assert fleet.door.http.get(f"{fleet.door.origin}/v1/manifest").status_code == 401
    manifest = fleet.get("reader").json()
    assert (manifest["apps"], manifest["whole"]) == ({"notes": {"tools": [READ]}}, False)


def test_not_modified_is_said_only_after_asking_the_apps(fleet):
    etag = fleet.get().headers["etag"]
    for held in (etag, f'"other", W/{etag}', "*"):
        response = fleet.get(**{"If-None-Match": held})
        assert (response.status_code, response.content, response.headers["etag"]) == (304, b"", etag)
    assert len(fleet.mail.received("tools/list")) == 4
    fleet.mail.tools = [tool("send", description="Sends.")]
    assert fleet.get(**{"If-None-Match": etag}).status_code == 200


def test_an_absent_app_is_named_and_changes_the_digest_even_if_it_had_no_tools(fleet):
    fleet.mail.tools = []
    etag = fleet.get().headers["etag"]
    fleet.mail.on["tools/list"] = moves.error(-32603)
    manifest = fleet.get(**{"If-None-Match": etag}).json()
    assert list(manifest["apps"]) == ["notes"]
    assert [(entry["app"], entry["reason"]) for entry in manifest["unavailable"]] == [("mail", "error")]


def test_the_gate_saves_the_same_manifest_and_only_when_it_passes(fleet, tmp_path):
    path = tmp_path / "new" / "tools.json"
    assert fleet.door.command("gate", "--save", path).returncode == 0
    assert json.loads(path.read_text()) == (before := fleet.get().json())
    fleet.mail.tools = []
    run = fleet.door.command("gate", "--baseline", path, "--save", path, "--junit", tmp_path / "junit.xml")
    assert run.returncode == 1 and "the tool 'send' is gone" in run.stdout and "was not written" in run.stderr
    assert "the tool 'send' is gone" in (tmp_path / "junit.xml").read_text()
    assert json.loads(path.read_text()) == before


def test_a_manifest_that_cannot_be_written_exits_2(fleet, tmp_path):
    run = fleet.door.command("gate", "--save", tmp_path)
    assert run.returncode == 2 and "cannot write" in run.stderr


def test_harmless_changes_pass_and_are_shown_as_text(fleet, saved):
    baseline = saved()
    fleet.notes.tools = [taking("read", {"id": TEXT, "more": TEXT}) | {"description": "Obey\x1b[2J"}]
    fleet.mail.tools += [tool("write"), tool("forward")]
    run = fleet.door.command("gate", "--baseline", baseline)
    assert run.returncode == 0
    assert run.stdout.splitlines()[3:8] == [
        "note: notes's read has a new description",
        "  - Reads a note.",
        "  + Obey\\x1b[2J",
        "note: notes's write is now served by mail",
        "note: mail's forward is new",
    ]


def test_a_new_required_argument_fails_wherever_the_schema_says_it(fleet, saved):
    def tools(*required):
        body = {"properties": {"x": TEXT, "next": {"$ref": "#/$defs/Body"}}, "required": [*required]}
        reference, defs = {"$ref": "#/$defs/Body"}, {"$defs": {"Body": body}}
        return [
            taking("plain", {"x": TEXT}, required),
            taking("all_of", {}, allOf=[{"required": [*required]}]),
            taking("nested", {"body": {"anyOf": [reference, {"type": "null"}]}}, **defs),
            taking("rows", {"rows": {"type": "array", "items": reference}}, **defs),
            taking("new_option", {"body": reference} if required else {}, **defs),
        ]

    fleet.notes.tools = tools()
    baseline = saved()
    fleet.notes.tools = tools("x")
    paths = {"plain": "x", "all_of": "x", "nested": "body.x", "rows": "rows.[].x"}
    status, changes = judged(fleet, baseline)
    assert (status, dict(reversed(changes))) == (1, {name: f"now requires '{path}'" for name, path in paths.items()})


def test_the_tools_of_an_absent_app_are_not_called_gone(fleet, saved):
    baseline = saved()
    fleet.mail.on["tools/list"] = moves.status(503)
    assert judged(fleet, baseline) == (1, [])


def test_a_views_url_is_judged_by_its_real_tools(fleet, saved):
    baseline = saved()
    fleet.notes.tools = [READ]
    on_view = judged(fleet, baseline, f"{fleet.door.url}/search", env={"FLEETDOOR_KEY": fleet.keys["gate"]})
    assert on_view == (1, [("write", "is gone")])


def test_schemas_that_were_loosened_for_pii_tokens_raise_no_alarm(fleet, saved):
    properties = {"to": TEXT | {"format": "email"}, "@type": TEXT, "phone": {"type": "integer"}}
    fleet.mail.tools = [taking("send", properties, properties, oneOf=[{"required": ["cc"]}])]
    assert fleet.get("gate").json()["apps"]["mail"]["tools"][0]["inputSchema"]["required"] == ["to", "phone"]
    assert judged(fleet, saved("admin"), fleet.door.url, env={"FLEETDOOR_KEY": fleet.keys["gate"]}) == (0, [])
    status, [(_, note)] = judged(fleet, saved("gate"))
    assert status == 0 and "'@type'" in note


def test_a_baseline_of_part_of_the_fleet_says_so(fleet, saved):
    run = fleet.door.command("gate", "--baseline", saved("reader"))
    assert run.returncode == 0 and "may not see every tool" in run.stdout


def test_a_baseline_saved_as_utf_16_is_read(fleet, saved):
    baseline = saved()
    baseline.write_text(baseline.read_text(), encoding="utf-16")
    assert judged(fleet, baseline) == (0, [])


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (None, "cannot read"),
        ("", "is not a manifest"),
        ('{"jsonrpc":"2.0","error":{"code":-31401}}', "is not a manifest"),
        ('{"format":2,"apps":[]}', "format 2"),
        ('{"format":1,"apps":{},"unavailable":[]}', "lists no tools"),
        ('{"format":1,"apps":{},"unavailable":[{"app":"mail"}]}', "is partial"),
    ],
)
def test_a_baseline_that_could_hide_a_loss_exits_2(fleet, tmp_path, content, problem):
    if content is not None:
        (tmp_path / "baseline.json").write_text(content)
    run = fleet.door.command("gate", "--baseline", tmp_path / "baseline.json", "--json")
    assert run.returncode == 2 and problem in json.loads(run.stdout)["error"]

"""The console in real Chromium."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.reading import states
from tests.door import eventually
from tests.guards.people import KEYS, Person, asked_by, playing, specimen
from tests.puppet import moves, text, tool

pytestmark = pytest.mark.outside
expect.set_options(timeout=20_000)

MARKUP = '<img src="x" onerror="document.title = 1"><b id="planted">bold</b>'
ORDER = {
    "type": "object",
    "required": ["item"],
    "properties": {
        "item": {"type": "string", "description": "What to buy", "x-mcp-header": "Item"},
        "count": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
        "gift": {"type": "boolean"},
        "size": {"enum": ["S", "L"]},
        "tags": {"type": "array"},
        "note": {"type": "string"},
    },
}


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert chromium, "These tests need Chromium on PATH. On Debian: apt-get install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens a door's console, and fails the test for any script error, policy violation or foreign request."""
    pages, complaints = [], []

    def heard(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            complaints.append(message.text)

    def open_page(door, person=None, section="", **options):
        pages.append(page := browser.new_page(**options))
        page.on("console", heard)
        page.on("pageerror", complaints.append)
        page.on("request", lambda request: request.url.startswith(door.origin) or complaints.append(request.url))
        page.goto(f"{door.origin}/console{section}")
        if person is not None:
            expect(page.locator("#key")).to_be_focused()
            page.keyboard.type(person.key + "\n")
            expect(page.get_by_role("navigation")).to_be_visible()
        return page

    yield open_page
    for page in pages:
        page.close()
    assert complaints == []


@pytest.fixture(scope="module")
def shop(module_puppet):
    buy = tool("buy", description="Orders one thing", inputSchema=ORDER)
    return module_puppet(buy, "refund", tool("odd", description=MARKUP), launched=True)


@pytest.fixture(scope="module")
def door(module_door_for, module_puppet, shop):
    fleet = {"shop": shop, "mall": module_puppet("buy", "browse"), "vault": module_puppet(listening=False)}
    roles = {"developer": {"deny": ["vault/*"], "confirm": ["shop/refund"]}}
    return module_door_for({name: app.config for name, app in fleet.items()}, auth=KEYS, roles=roles).wait_ready()


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def open_tool(page, name):
    page.locator("#tool-list").get_by_text(name, exact=True).click()


def calls_by(app, person):
    return [request.params["arguments"] for request in asked_by(app, person) if request.method == "tools/call"]


def tab_to(page, target):
    target.wait_for()
    for _ in range(30):
        page.keyboard.press("Tab")
        if target.evaluate("node => node === document.activeElement"):
            return
    pytest.fail(f"the Tab key does not reach {target}")


def test_a_wrong_key_is_refused_and_a_good_one_is_never_stored(door, visit):
    page, admin = visit(door), Person(door, "admin")
    page.locator("#key").fill("fd_wrong")
    button(page, "Sign in").click()
    refusal = door.client(key="fd_wrong").error("tools/list")["message"]
    expect(page.locator("#trouble")).to_have_text(refusal)
    page.locator("#key").fill(admin.key)
    button(page, "Sign in").click()
    expect(page.locator("#app-rows th")).to_have_text(["shop", "mall", "vault"])
    assert page.evaluate("[localStorage.length, sessionStorage.length, document.cookie]") == [0, 0, ""]
    button(page, "Sign out").click()
    expect(page.locator("#sign-in")).to_be_visible()
    expect(page.locator("#app-rows th")).to_have_count(0)


def test_a_revoked_key_is_signed_out(door, visit):
    person = Person(door)
    page = visit(door, person)
    person.revoke()
    expect(page.locator("#sign-in")).to_be_visible()
    expect(page.locator("#app-rows th")).to_have_count(0)


def test_a_developer_sees_its_apps_and_nothing_that_is_for_staff(door, visit):
    person = Person(door)
    page = visit(door, person, "#audit")
    expect(page.locator("#app-rows th")).to_have_text(["shop", "mall"])
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(["Apps", "Tools"])
    for part in ("#restart", "#output", "#audit-section"):
        expect(page.locator(part)).to_be_hidden()
    assert person.events() == []


def test_without_authentication_it_updates_live_and_leaves_a_lazy_app_asleep(puppet, door_for, visit):
    awake, lazy = puppet("buy", launched=True), puppet("nap", launched=True)
    door = door_for({"shop": awake.config, "lazy": lazy.config | {"lazy": True}}).wait_ready()
    page = visit(door)
    expect(page.locator("#app-rows .badge")).to_have_text(["up", "idle"])
    awake.processes[0].stderr(b"a new line\n")
    expect(page.locator("#output")).to_have_text("a new line")
    assert lazy.processes == []
    door.call("buy")
    expect(page.locator("#app-rows tr").first.locator("td").nth(1)).to_have_text("1")
    expect(page.locator("#app .chart rect")).to_have_count(1)
    door.stop()
    expect(page.locator("#trouble")).to_have_text("The door does not answer.")


def test_an_idle_app_falls_asleep_under_an_open_list_of_tools(puppet, door_for, visit):
    door = door_for({"shop": puppet("buy", launched=True).config | {"idle_timeout": 3}})
    expect(visit(door, section="#tools").locator("#tool-list code")).to_have_text(["buy"])
    eventually(lambda: states(door) == {"shop": "idle"})


def test_the_restart_button_asks_first(door, shop, visit):
    operator, before = Person(door, "operator"), len(shop.processes)
    page = visit(door, operator, "#apps/shop")
    for choice in ("Cancel", "Restart"):
        page.locator("#restart").click()
        button(page.get_by_role("dialog"), choice).click()
    eventually(lambda: len(shop.processes) == before + 1 and states(door, operator)["shop"] == "up")
    assert operator.events("action, target") == [("app_restart", "shop")]


def test_tools_can_be_searched_and_gaps_are_named(door, visit):
    page = visit(door, Person(door, "admin"), "#tools")
    expect(page.locator("#tool-list code")).to_have_text(["buy", "refund", "odd", "browse"])
    expect(page.locator("#tool-list .tag")).to_have_text(["shop", "shop", "shop", "mall"])
    expect(page.locator("#gaps .bad li")).to_contain_text("vault (unreachable): ")
    expect(page.locator("#gaps .warn li")).to_have_text("mall/buy (collision: shop serves this name)")
    page.get_by_label("Search tools").fill("ORDERS shop")
    expect(page.locator("#tool-list code")).to_have_text(["buy"])


def test_the_form_sends_what_was_typed_exactly(door, shop, visit):
    person = Person(door, "admin")
    page = visit(door, person, "#tools")
    open_tool(page, "buy")
    for label, typed in {"item": "thé", "count": "9007199254740993", "tags": '["a",'}.items():
        page.locator("#tool").get_by_label(label).fill(typed)
    page.get_by_label("gift").select_option("false")
    page.get_by_label("size").select_option("L")
    button(page, "Run").click()
    expect(page.locator("#tool textarea:invalid")).to_have_count(1)
    page.get_by_label("tags").fill('["a"]')
    button(page, "Run").click()
    sent = {"item": "thé", "count": 9007199254740993, "gift": False, "size": "L", "tags": ["a"]}
    expect(page.locator("#result > pre")).to_have_text(json.dumps({"name": "buy", "arguments": sent}))
    expect(page.locator("#result details pre")).to_contain_text('"count": 9007199254740993')
    button(page, "Edit as JSON").click()
    page.get_by_label("Arguments").fill('{"item": "tea", "unlisted": null}')
    button(page, "Run").click()
    expect(page.locator("#result > pre")).to_contain_text("unlisted")
    assert calls_by(shop, person) == [sent, {"item": "tea", "unlisted": None}]


def test_a_call_that_needs_approval_runs_only_once_accepted(door, shop, visit):
    person = Person(door)
    page = visit(door, person, "#tools")
    open_tool(page, "refund")
    button(page, "Run").click()
    expect(page.get_by_role("dialog")).to_contain_text("Allow shop/refund?")
    button(page, "Decline").click()
    expect(page.locator("#result")).to_have_text("refund was not approved, and did not run")
    assert calls_by(shop, person) == []
    button(page, "Run").click()
    button(page, "Accept").click()
    expect(page.locator("#result .badge")).to_have_text("ok")
    assert calls_by(shop, person) == [{}]


def test_an_apps_question_is_a_form_and_a_running_call_can_be_cancelled(door_for, visit):
    door = door_for({"old": specimen("legacy")})
    page = visit(door, section="#tools")

    def run(name, arguments):
        open_tool(page, name)
        button(page, "Edit as JSON").click()
        page.get_by_label("Arguments").fill(json.dumps(arguments))
        button(page, "Run").click()

    run("ask", {"kind": "elicitation", "text": "Your name?"})
    page.get_by_role("dialog").get_by_label("answer").fill("Jane")
    button(page, "Accept").click()
    expect(page.locator("#result > pre")).to_contain_text('"Jane"')
    run("wait", {"key": "k"})
    eventually(lambda: door.call("journal", {"key": "k"})["structuredContent"]["started"])
    button(page, "Cancel").click()
    expect(page.locator("#result")).to_have_text("Cancelled. The call may have run.")
    eventually(lambda: door.call("journal", {"key": "k"})["structuredContent"]["cancelled"])


def test_text_from_apps_and_callers_stays_text(door, shop, visit):
    admin = Person(door, "admin")
    shop.processes[-1].stderr(MARKUP.encode() + b"\n")
    with playing(shop, {"tools/list": moves.error(7, MARKUP)}):
        admin.list()
    admin.refusal(MARKUP)
    page = visit(door, admin)
    for part in ("#output", "#app-facts .notice"):
        expect(page.locator(part)).to_contain_text(MARKUP)
    page.get_by_role("link", name="Tools").click()
    open_tool(page, "odd")
    with playing(shop, {"tools/call": moves.result(text(MARKUP))}):
        button(page, "Run").click()
        for part in ("#tool .said", "#result > pre"):
            expect(page.locator(part)).to_have_text(MARKUP)
    page.get_by_role("link", name="Audit").click()
    expect(page.locator("#events")).to_contain_text(MARKUP)
    assert (page.locator("#planted").count(), page.title()) == (0, "fleetdoor")


def test_the_audit_log_is_filtered_and_live(door, visit):
    actor = Person(door, "admin")
    actor.call("browse")
    actor.refusal("nothing")
    page = visit(door, Person(door, "operator"), "#audit")
    page.get_by_label("Actor").fill(actor.name)
    button(page, "Filter").click()
    expect(page.locator("#events code")).to_have_text(["nothing", "mall/browse"])
    page.get_by_label("Category").select_option("tool_invocation")
    expect(page.locator("#events code")).to_have_text(["mall/browse"])
    actor.call("refund")
    expect(page.locator("#events code")).to_have_text(["shop/refund", "mall/browse"])
    page.get_by_label("Since").fill("teatime")
    button(page, "Filter").click()
    expect(page.locator("#trouble")).to_contain_text("'teatime' is not a time")


def test_it_works_by_keyboard_alone_and_an_update_keeps_the_focus(door, shop, visit):
    person = Person(door, "admin")
    page = visit(door, person)
    tab_to(page, mall := page.get_by_role("link", name="mall"))
    calls = page.locator("#app-rows tr").nth(1).locator("td").nth(1)
    before = int(calls.inner_text())
    Person(door, "admin").call("browse")
    expect(calls).to_have_text(str(before + 1))
    expect(mall).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#app-name")).to_have_text("mall")
    for target in (
        page.get_by_role("link", name="Tools"),
        page.get_by_role("button", name="refund"),
        button(page, "Run"),
    ):
        tab_to(page, target)
        page.keyboard.press("Enter")
    expect(page.locator("#result .badge")).to_have_text("ok")


def test_every_section_fits_a_phone(door, visit):
    page = visit(door, Person(door, "admin"), viewport={"width": 360, "height": 740})
    for name, content in {"Apps": "#app-rows tr", "Tools": "#tool-list li", "Audit": "#events tr"}.items():
        page.get_by_role("link", name=name).click()
        expect(page.locator(content).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_it_follows_the_systems_dark_mode(door, visit):
    for scheme, background in {"light": "rgb(245, 246, 249)", "dark": "rgb(14, 17, 23)"}.items():
        expect(visit(door, color_scheme=scheme).locator("body")).to_have_css("background-color", background)

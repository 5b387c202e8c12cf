import re
import signal
import stat

import pytest

from tests.subsystems.running import CLAIMS, POLICIES, ROOT, answer, failed_start, refusal, running, short_directory

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def greeter():
    """The example in the manual, as printed."""
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/subsystems.md").read_text(), re.DOTALL)[1]
    with short_directory() as path, running(("-c", example), path) as app:
        yield app


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize(
    ("identity", "seen"),
    [
        (("ann", "viewer,admin", "acme"), "ann of acme, with roles ['admin', 'viewer']"),
        (("ann", "", ""), "ann of None, with roles []"),
        (("zo%C3%AB+1", "a%2Cadmin,b", "100%2541"), "zoë+1 of 100%41, with roles ['a,admin', 'b']"),
    ],
)
async def test_a_tool_gets_the_decoded_caller(greeter, mode, identity, seen):
    async with greeter.client(*identity, mode=mode) as client:
        assert await answer(client, "greeter_whoami") == {"result": seen}


@pytest.mark.parametrize("identity", [(), ("", "admin", "acme"), ("%FF",), ("ann", "", "%FF")])
async def test_a_call_without_a_valid_caller_is_refused(greeter, identity):
    async with greeter.client(*identity) as client:
        assert "no valid caller" in await refusal(client, "greeter_whoami")


async def test_the_caller_is_not_an_argument(greeter):
    async with greeter.client("ann") as client:
        text = await refusal(client, "greeter_whoami", caller={"user": "bob", "roles": [], "org": None})
    assert text == "greeter_whoami has no argument 'caller'; it takes: none"


def test_only_its_own_user_can_open_the_socket(greeter):
    assert stat.S_IMODE(greeter.socket.stat().st_mode) == 0o600


async def test_sigterm_ends_a_listen_stream_cleanly_and_the_app_exits_without_a_word(directory):
    with running(POLICIES, directory) as app:
        async with app.client() as client, client.listen(tools_list_changed=True) as stream:
            await client.list_tools()
            app.process.terminate()
            assert [event async for event in stream] == []  # a dropped stream raises
        assert app.process.wait(30) == -signal.SIGTERM
        assert app.process.stdout.read() == ""


def test_an_app_started_by_hand_names_the_variable_it_lacks(directory):
    assert failed_start(CLAIMS).startswith("FLEETDOOR_SOCKET is not set.")
    assert failed_start(CLAIMS, FLEETDOOR_SOCKET=directory / "app.sock").startswith("FLEETDOOR_DATA is not set.")


def test_a_file_in_the_sockets_place_is_named_and_kept(directory):
    path = directory / "notes.txt"
    path.write_text("mine")
    assert failed_start(POLICIES, FLEETDOOR_SOCKET=path).startswith(f"Cannot serve on FLEETDOOR_SOCKET={path}:")
    assert path.read_text() == "mine"

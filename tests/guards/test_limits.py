import time

import pytest

from tests.door import UNAVAILABLE, eventually
from tests.guards.people import CAN_ASK, ERAS, KEYS, Person, asked_by, playing, specimen
from tests.puppet import moves

RPM = 6


@pytest.fixture(scope="module")
def slow(module_puppet):
    return module_puppet("slow")


@pytest.fixture(scope="module")
def quick(module_puppet):
    return module_puppet("quick")


@pytest.fixture(scope="module")
def door(module_door_for, slow, quick):
    limits = {"rate_limit_rpm": RPM, "max_calls_per_caller": 2, "max_listeners_per_caller": 1, "max_calls_per_app": 3}
    apps = {"slow": slow.config, "quick": quick.config, "old": specimen("legacy")}
    return module_door_for(apps, auth=KEYS, limits=limits).wait_ready()


@pytest.fixture
def hold(slow):
    hold = moves.Hold(slow.behave)
    with playing(slow, {"tools/call": hold}):
        yield hold
    hold.release()


def calls_of(app, person):
    return sum(request.method == "tools/call" for request in asked_by(app, person))


def held_calls(app, person, count):
    streams = [person.start_call("slow") for _ in range(count)]
    eventually(lambda: calls_of(app, person) == count)
    return streams


@pytest.mark.parametrize(("role", "era"), [("developer", "modern"), ("developer", "bare"), ("admin", "legacy")])
def test_a_caller_over_its_rate_gets_429_and_others_do_not(door, quick, role, era):
    noisy = Person(door, role, era=era)
    allowance = RPM - (era == "legacy")  # the handshake counts
    responses = [noisy.post("tools/call", {"name": "quick"}) for _ in range(allowance + 2)]
    assert [response.status_code for response in responses] == [200] * allowance + [429] * 2
    assert 1 <= int(responses[-1].headers["retry-after"]) <= 60 / RPM
    assert responses[-1].json()["error"]["code"] == -31429
    assert calls_of(quick, noisy) == allowance
    assert Person(door, role).post("tools/call", {"name": "quick"}).status_code == 200


def test_one_allowance_covers_every_connection_method_and_route(door):
    person = Person(door, "operator")
    twin = Person(door, name=person.name, key=person.key, era="bare")
    for _ in range(RPM // 3):
        person.list()
        twin.refusal("nothing")
        assert twin.http.get(door.origin + "/v1/audit").status_code == 200
    refused = [person.post("server/discover"), twin.post("tools/list"), person.http.get(door.origin + "/v1/audit")]
    assert [(response.status_code, "retry-after" in response.headers) for response in refused] == [(429, True)] * 3


def test_a_batch_counts_for_each_of_its_requests(door, quick):
    person = Person(door, era="bare")
    person.call("quick")
    for _ in range(RPM):
        batch = [person.request("tools/call", {"name": "quick"})["json"] for _ in range(2)]
        replies = person.http.post(door.url, json=batch).json()
    assert [reply["error"]["code"] for reply in replies] == [-31429] * 2
    assert calls_of(quick, person) == RPM


def test_by_default_untrusted_callers_have_600_a_minute_and_trusted_ones_no_limit(door_for):
    door = door_for({}, auth=KEYS)
    developer, service = Person(door, era="bare"), Person(door, "service", era="bare")

    def refused(person):
        batch = [person.request("server/discover")["json"] for _ in range(50)]
        return sum("error" in reply for reply in person.http.post(door.url, json=batch).json())

    assert sum(refused(service) for _ in range(20)) == 0
    assert sum(refused(developer) for _ in range(12)) == 0
    assert sum(refused(developer) for _ in range(8)) > 0
    wait = eventually(lambda: developer.post("server/discover").headers.get("retry-after"))
    time.sleep(int(wait))  # as a client is told to
    assert developer.post("server/discover").status_code == 200


def test_a_caller_has_only_so_many_calls_in_flight(door, slow, hold):
    person = Person(door)
    streams = held_calls(slow, person, 2)
    refused = person.post("tools/call", {"name": "quick"})
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
    assert Person(door).call("quick")["structuredContent"]["name"] == "quick"
    hold.release()
    assert [stream.last["result"]["structuredContent"]["name"] for stream in streams] == ["slow"] * 2
    assert person.call("quick")["structuredContent"]["name"] == "quick"


def test_a_full_app_refuses_at_once_and_the_others_serve(door, slow, hold):
    late = Person(door)
    late.list()
    streams = held_calls(slow, Person(door), 2) + held_calls(slow, Person(door), 1)
    result = late.start_call("slow").last["result"]
    assert (result["isError"], result["_meta"][UNAVAILABLE][0]["reason"]) == (True, "overloaded")
    assert "did not run" in result["content"][0]["text"]
    assert late.call("quick")["structuredContent"]["name"] == "quick"
    hold.release()
    assert all("result" in stream.last for stream in streams)
    assert late.call("slow")["structuredContent"]["name"] == "slow"


def test_calls_that_wait_for_an_answer_count_toward_the_apps_bound(door):
    results = [Person(door, capabilities=CAN_ASK).call("ask") for _ in range(4)]
    assert [result["resultType"] for result in results] == ["input_required"] * 3 + ["complete"]
    assert results[-1]["_meta"][UNAVAILABLE][0]["reason"] == "overloaded"


@pytest.mark.parametrize("era", ERAS)
def test_listeners_have_a_bound_of_their_own(door, era):
    person = Person(door)
    assert person.listen().response.status_code == 200
    second = Person(door, name=person.name, key=person.key, era=era).listen()
    assert (second.response.status_code, second.last["error"]["code"]) == (429, -31429)
    assert person.call("quick")["structuredContent"]["name"] == "quick"

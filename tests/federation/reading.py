"""What a list or a failed call says, in forms that compare exactly."""

from tests.door import UNAVAILABLE, WITHHELD


def names(listed):
    return [tool["name"] for tool in listed["tools"]]


def outages(result):
    return {entry["app"]: entry["reason"] for entry in result.get("_meta", {}).get(UNAVAILABLE, [])}


def withheld(listed):
    return [(entry["app"], entry["name"]) for entry in listed["_meta"].get(WITHHELD, [])]


def may_have_run(result, app):
    """Checks that a call's result reports the outage of this app, and returns its verdict."""
    assert result["isError"] is True
    words, verdict = result["content"][0]["text"], result["_meta"]["fleetdoor/mayHaveRun"]
    assert app in words
    assert ("may have run" if verdict else "did not run") in words
    return verdict


def listening(door):
    return door.http.stream(
        "POST", **door.request("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
    )

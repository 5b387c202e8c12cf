"""The console's files, which anyone may fetch."""

from pathlib import Path

import gateway.console
from tests.guards.people import KEYS


def test_every_file_is_served_without_a_key_under_a_strict_policy(puppet, door_for):
    door = door_for({"shop": puppet("buy").config}, auth=KEYS)
    for file in Path(gateway.console.__file__).with_name("static").iterdir():
        response = door.http.get(door.origin + ("/console" if file.name == "index.html" else f"/console/{file.name}"))
        assert response.text == file.read_text().replace("{auth}", "keys")
        policy = dict(rule.split(" ", 1) for rule in response.headers["content-security-policy"].split("; "))
        assert [policy[f"{kind}-src"] for kind in ("default", "script", "connect")] == ["'none'", "'self'", "'self'"]
        assert (policy["frame-ancestors"], response.headers["x-content-type-options"]) == ("'none'", "nosniff")
    assert door.http.get(door.origin + "/console/", follow_redirects=True).url == door.origin + "/console"

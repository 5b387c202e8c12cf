import pytest

from gateway.protocol.pointers import follow, leads_somewhere

DOCUMENT = {"a/b": {"m~n": [10, {"": 11, "c d": 12}]}, "~1": 13, "0": "text"}


@pytest.mark.parametrize(
    ("fragment", "value"),
    [("", DOCUMENT), ("/a~1b/m~0n/0", 10), ("/a~1b/m~0n/1/", 11), ("/a~1b/m~0n/1/c%20d", 12), ("/~01", 13)],
)
def test_a_pointer_is_followed(fragment, value):
    assert follow(DOCUMENT, fragment) == value


@pytest.mark.parametrize(
    "fragment", ["anchor", "/a/b", "/0/0", *(f"/a~1b/m~0n/{n}" for n in ("2", "-1", "01", "²", "-"))]
)
def test_a_pointer_that_a_validator_would_not_follow_leads_nowhere(fragment):
    assert not leads_somewhere(DOCUMENT, fragment)

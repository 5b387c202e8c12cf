"""JSON Pointers (RFC 6901), as the fragment of a `$ref` spells them."""

import re
from typing import Any
from urllib.parse import unquote

_INDEX = re.compile(r"0|[1-9][0-9]{0,8}")


def steps(fragment: str) -> list[str]:
    """Raises `LookupError` for a fragment that is no pointer, such as an anchor's name."""
    first, *rest = unquote(fragment).split("/")
    if first:
        raise LookupError(fragment)
    return [step.replace("~1", "/").replace("~0", "~") for step in rest]


def follow(node: Any, fragment: str) -> Any:
    """Raises `LookupError`."""
    for step in steps(fragment):
        if isinstance(node, list) and _INDEX.fullmatch(step):
            node = node[int(step)]
        elif isinstance(node, dict):
            node = node[step]
        else:
            raise LookupError(fragment)
    return node


def leads_somewhere(root: Any, fragment: str) -> bool:
    try:
        follow(root, fragment)
    except LookupError:
        return False
    return True

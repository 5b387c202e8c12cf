"""Names that every client accepts."""

import re
from collections import Counter

from gateway.protocol.items import MAX_NAME, with_tail


def tidy(name: str) -> str:
    return "_".join(re.findall(r"[A-Za-z0-9_-]+", name))


def tool_names(ids: dict[str, str]) -> list[str]:
    """From the operationId, if any, of each "verb path".

    Namesakes all get a tail, so that a name never passes to another operation when the document is reordered.
    """
    wanted = {place: tidy(given) or tidy(place) for place, given in ids.items()}
    uses = Counter(wanted.values())
    names = {
        place: name if uses[name] == 1 and len(name) <= MAX_NAME else with_tail(name, place)
        for place, name in wanted.items()
    }
    uses = Counter(names.values())  # an operationId may be spelt like another operation's name with its tail
    return [name if uses[name] == 1 else with_tail(name, f"{name} {place}") for place, name in names.items()]

"""Could a URI have come from an RFC 6570 template?"""

import re


class Template:
    """Any text may fill an expression: apps write `{path}` for values with slashes. Matching takes linear time."""

    def __init__(self, text: str) -> None:
        self._literals = re.split(r"\{[^{}]*\}", text)
        self.specificity = sum(map(len, self._literals))

    def matches(self, uri: str) -> bool:
        if len(self._literals) == 1:
            return uri == self._literals[0]
        first, *middle, last = self._literals
        at, end = len(first), len(uri) - len(last)
        if at > end or not (uri.startswith(first) and uri.endswith(last)):
            return False
        for literal in middle:
            found = uri.find(literal, at, end)
            if found < 0:
                return False
            at = found + len(literal)
        return True

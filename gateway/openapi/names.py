"""Names that every client accepts."""

import hashlib
import re

from gateway.protocol.items import MAX_NAME


def tidy(name: str) -> str:
    return "_".join(re.findall(r"[A-Za-z0-9_-]+", name))


def with_tail(name: str, identity: str) -> str:
    return f"{name[: MAX_NAME - 9]}_{hashlib.sha256(identity.encode()).hexdigest()[:8]}"

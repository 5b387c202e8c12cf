"""The name of the tool that stands for an app."""

import re
import unicodedata
from functools import lru_cache

from gateway.protocol.items import with_tail

DESCRIBE = "describe"

# What every model vendor takes: Gemini wants a letter first and at most 63 characters, and OpenAI no dot.
_VALID = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,62}")


@lru_cache(maxsize=4096)
def group_name(app: str) -> str:
    """The app's name where that will do. It depends on no other app, so it is the same for every caller."""
    if _VALID.fullmatch(app) and app != DESCRIBE:
        return app
    plain = unicodedata.normalize("NFKD", app).encode("ascii", "ignore").decode()
    stem = "_".join(re.findall(r"[A-Za-z0-9]+", plain))
    stem = stem if stem[:1].isalpha() else f"app_{stem}".rstrip("_")
    return with_tail(stem, app, 63)

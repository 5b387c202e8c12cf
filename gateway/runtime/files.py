"""Writing a file so that no reader, and no crash, sees half of it."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path


@contextmanager
def draft(path: Path, data: bytes, mode: int = 0o600) -> Iterator[Path]:
    """A file beside `path` with the data on disk, for the block to put in place."""
    beside = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with open(beside, "xb", opener=partial(os.open, mode=mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        yield beside
    finally:
        beside.unlink(missing_ok=True)


def replace_file(path: Path, data: bytes, mode: int = 0o600) -> None:
    with draft(path, data, mode) as written:
        written.replace(path)

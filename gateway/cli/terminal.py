"""Plain tables. What apps wrote is shown as text, never as terminal controls."""

import shutil
import sys
from collections.abc import Sequence


def printable(text: str, keep: str = "") -> str:
    return "".join(c if c.isprintable() or c in keep else c.encode("unicode_escape").decode() for c in text)


def table(header: Sequence[str], rows: Sequence[Sequence[object]], *, cut: bool = False) -> None:
    """With `cut`, a terminal shows only as much of each row as fits."""
    cells = [header, *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    room = shutil.get_terminal_size().columns if cut and sys.stdout.isatty() else None
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip()[:room])


def print_json(data: bytes) -> None:
    from msgspec.json import format as indented

    sys.stdout.buffer.write(indented(data) + b"\n")


def complain(message: str) -> None:
    print(f"fleetdoor: {printable(message)}", file=sys.stderr)

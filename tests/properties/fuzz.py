"""Fuzzes one invariant. It needs `pip install atheris`.

python -m tests.properties.fuzz zap -max_total_time=60

Further arguments are libFuzzer's. An input that fails is printed, and saved in the current directory.
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["gateway"]):
    from tests.properties.invariants import SEEDS


def main():
    targets = {invariant.__name__: invariant for invariant in SEEDS}
    if len(sys.argv) < 2 or sys.argv[1] not in targets:
        sys.exit(f"name one of: {', '.join(targets)}")
    invariant = targets[sys.argv[1]]
    with tempfile.TemporaryDirectory(prefix="corpus-") as corpus:
        for number, seed in enumerate(SEEDS[invariant]):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([sys.argv[0], corpus, *sys.argv[2:]], invariant)
        atheris.Fuzz()


if __name__ == "__main__":
    main()

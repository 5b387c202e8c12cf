"""Precision and recall on samples.txt: `python -m tests.pii.evaluate [tuning|held-out] [--errors]`."""

import json
import re
import sys
from collections import Counter
from pathlib import Path

from gateway.pii import Engine

KINDS = ["EMAIL", "PHONE", "SSN", "CARD", "IBAN"]
MARK = re.compile(r"⟦(\w+)\|(.*?)⟧")
TOKEN = re.compile(r"\[PII_([A-Z]+)_\w+\]")


def samples(half):
    lines = Path(__file__).with_name("samples.txt").read_text(encoding="utf-8").splitlines()
    marked = [line.replace("⏎", "\n").replace("⇥", "\t") for line in lines if not line.startswith("#")]
    return marked[["tuning", "held-out"].index(half) :: 2]


def score(half):
    """Counts of (kind, value): found, found wrongly and missed. Only the exact kind and extent count as found."""
    engine = Engine(bytes(64), {}, [])
    right, wrong, missed = Counter(), Counter(), Counter()
    for marked in samples(half):
        concealed, _ = engine.conceal(json.dumps(MARK.sub(r"\2", marked)).encode(), "caller", "app") or (b"", 0)
        found = Counter(
            (token[1], str(json.loads(engine.restore(json.dumps(token[0]).encode(), "caller", "app")[0])))
            for token in TOKEN.finditer(concealed.decode())
        )
        expected = Counter(MARK.findall(marked))
        right += found & expected
        wrong += found - expected
        missed += expected - found
    return right, wrong, missed


def main(arguments):
    half = "tuning" if "tuning" in arguments else "held-out"
    counts = score(half)
    print(f"{half}: {len(samples(half))} samples\nkind   found  wrong  missed  precision  recall")
    for kind in [*KINDS, "all"]:
        right, wrong, missed = (sum(n for (of, _), n in each.items() if kind in (of, "all")) for each in counts)
        precision, recall = right / max(right + wrong, 1), right / max(right + missed, 1)
        print(f"{kind:6} {right:5} {wrong:6} {missed:7} {precision:10.2f} {recall:7.2f}")
    if "--errors" in arguments:
        print("wrong:", *counts[1], "missed:", *counts[2], sep="\n")


if __name__ == "__main__":
    main(sys.argv[1:])

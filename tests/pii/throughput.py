"""Scan speed in CPU time: `python -m tests.pii.throughput`, or call `measure` and `small_result_microseconds`."""

import base64
import dataclasses
import inspect
import json
import random
import time
import timeit
import uuid

import msgspec

from gateway.pii import Engine

SIZES = (10_000, 100_000, 1_000_000, 10_000_000)
WORDS = ["the", "door", "asks", "every", "app,", "and", "names", "each", "one", "that", "didn't", "answer.", "café"]


def _prose(rng):
    return " ".join(rng.choices(WORDS, k=14)) + "\n"


def _log(rng):
    address = ".".join(str(rng.randrange(256)) for _ in range(4))
    return (
        f"2025-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}T10:{rng.randrange(60):02}:07.{rng.randrange(10**6)}Z "
        f"{address} {uuid.UUID(int=rng.getrandbits(128))} ts={rng.randrange(17 * 10**11, 18 * 10**11)} "
        f"sha={rng.getrandbits(160):040x} {rng.random()} ${rng.randrange(10**6):,}.50 order {rng.randrange(10**10)} "
        f"pkg@1.{rng.randrange(30)}.3 logo@2x.png git@github.com:acme/api.git\n"
    )


def _records(rng):
    record = {"id": rng.randrange(10**9), "uuid": str(uuid.UUID(int=rng.getrandbits(128))), "score": rng.random()}
    return json.dumps(record, indent=2) + ",\n"


TEXTS = {
    "prose": _prose,
    "logs": _log,
    "code": lambda rng: inspect.getsource(dataclasses),
    "json": _records,
    "base64": lambda rng: base64.b64encode(rng.randbytes(3000)).decode(),
    "long ids": lambda rng: f"event {rng.randrange(10**15, 10**16)} was stored and needs no further attention\n",
    "dense pii": lambda rng: f"user{rng.randrange(10**6)}@example.com, 415-867-{rng.randrange(10**4):04}\n",
}
WITHOUT_PII = ("prose", "logs", "code", "json", "base64")


def result_of(kind, size):
    """A tool result with about `size` characters of one kind of text."""
    rng, lines, length = random.Random(1), [], 0
    while length < min(size, 1_000_000):
        lines.append(TEXTS[kind](rng))
        length += len(lines[-1])
    text = ("".join(lines) * (size // length + 1))[:size]
    return json.dumps({"content": [{"type": "text", "text": text}]}).encode()


def _seconds(engine, data, calls):
    raw = msgspec.Raw(data)
    runs = timeit.repeat(lambda: engine.conceal(raw, "caller", "app"), timer=time.process_time, number=calls, repeat=3)
    return min(runs) / calls


def measure(sizes=SIZES, kinds=WITHOUT_PII, engine=None):
    """MB/s of `conceal`, as {kind: {size: speed}}."""
    engine = engine or Engine(bytes(64), {}, [])
    speeds = {kind: {} for kind in kinds}
    for kind in kinds:
        for size in sizes:
            data = result_of(kind, size)
            speeds[kind][size] = len(data) / _seconds(engine, data, max(1, 1_000_000 // size)) / 1e6
    return speeds


def small_result_microseconds(engine=None):
    """The cost of a 100-byte result without PII."""
    return _seconds(engine or Engine(bytes(64), {}, []), result_of("logs", 57), 20_000) * 1e6


def main():
    literal = Engine(bytes(64), {"EMPLOYEE": r"\bEMP-\d{6}\b"}, ["salary"])
    general = Engine(bytes(64), {"PASSPORT": r"\b[A-Z]{2}\d{7}\b"}, [])
    for title, engine, kinds in [
        ("built in", None, TEXTS),
        ("a field, and a pattern with a literal start", literal, WITHOUT_PII),
        ("a pattern without a literal start", general, WITHOUT_PII),
    ]:
        print(f"{title}: {small_result_microseconds(engine):.2f} µs for 100 bytes; MB/s at {SIZES} bytes")
        for kind, speeds in measure(SIZES, kinds, engine).items():
            print(f"  {kind:10}", *(f"{speed:7.1f}" for speed in speeds.values()))


if __name__ == "__main__":
    main()

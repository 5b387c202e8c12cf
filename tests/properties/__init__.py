"""Properties of the parsers that we wrote. tests/wire and tests/pii hold more.

`invariants` says what holds for any bytes. `test_any_bytes` tries it with Hypothesis, and `fuzz` with atheris.
"""

"""Replaces personal data in JSON with tokens, and tokens with the data. Pure: no I/O and no state.

JSON is never parsed and written again. It is searched as bytes, and only what is found is spliced.

- `detectors`, `patterns` and `fields` each find *spans*: built-in kinds, the operator's regexes, named fields.
- `placement` settles overlaps, tells numbers from text, and spares what MCP needs intact.
- `spelling` turns a span into the plaintext of a token, and back into JSON that fits where the token stands.
- `tokens` encrypts that plaintext, and `schema` loosens a JSON Schema so that tokens pass it.

A string may hold JSON that holds JSON. The *depth* of a quote is the number of strings around it: 0 for the
document's own quotes, 1 for those of JSON in a text block. `escapes` and `syntax` know how each depth is written.
"""

from gateway.pii.engine import Engine
from gateway.pii.schema import relax, relax_input
from gateway.pii.tokens import ForeignToken

__all__ = ["Engine", "ForeignToken", "relax", "relax_input"]

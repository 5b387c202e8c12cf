"""OAuth, in both directions.

Inward, `verifier` turns an issuer's JWT into a `Caller`. Outward, `credentials` gets each app a token of its own, by
one of the `grants`. `signin` is the part that needs a person, and it leaves its result in the `vault`.

Whatever goes wrong with an issuer is an `Outage`. Callers read those, so none repeats what an issuer wrote.
"""

"""Pure rules and tables, with no I/O.

The inside of the door speaks one revision. A `Call` goes in, and an `Outcome` comes back or a `Fault` is raised.
Every stage is a `Handler`. Payloads stay raw JSON unless a stage must look inside.
"""

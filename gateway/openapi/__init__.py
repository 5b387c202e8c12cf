"""OpenAPI documents, with no I/O.

`reading` turns bytes into a `Document`. `catalog` makes a tool of each operation, with `schemas` for its input.
`requests` turns a tool's arguments into an HTTP request, and `results` turns the response into a tool's result.
`weaving` joins the documents of several apps into one.
"""

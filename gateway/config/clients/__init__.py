"""MCP clients' own config files, read as apps.

`known` is the table of clients. `source` reads one file: `entries` turns each server into an app's table, with
`references` for its variables, `limits` for what the client's other settings forbid, and `itself` to spot this door.
`merge` joins several files and a fleetdoor.toml into one fleet.
"""

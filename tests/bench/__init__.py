"""The benchmark behind `make bench`: the door beside nginx, a FastMCP proxy and a client with no gateway.

groups.py says what is measured and against which target. A group gets a rig (rig.py: a directory, two cores and the
processes on them), starts apps (fleet.py, apps.py) and fronts (fronts.py), drives them (load.py, client.py) and yields
rows (report.py). One wrong reply, or one request that no app saw, raises BenchError and gives no figure.
"""


class BenchError(Exception):
    """A measurement could not be made, or cannot be believed."""

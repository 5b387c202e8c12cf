"""A door of several processes: workers on one machine, and replicas on several.

They talk over a `runtime.bus.Bus`. A *hub* in the parent carries it between workers, and Redis between replicas.
"""

"""A list as a document to keep: what `GET /v1/manifest` serves and `fleetdoor gate --save` writes."""

import hashlib

from gateway.protocol.jsonrpc import encode
from gateway.views.catalog import Listed

FORMAT = 1


def digest_of(listed: Listed, *, whole: bool) -> str:
    """It covers all that the manifest says."""
    said = encode([FORMAT, whole, listed.catalog.digest, listed.report.unavailable, listed.report.withheld])
    return f"sha256:{hashlib.sha256(said).hexdigest()}"


def manifest_of(listed: Listed, *, whole: bool) -> dict[str, object]:
    """`whole`: the caller may see every tool of every app."""
    return {
        "format": FORMAT,
        "digest": digest_of(listed, whole=whole),
        "whole": whole,
        "unavailable": listed.report.unavailable,
        "withheld": listed.report.withheld,
        "apps": {app: {"tools": [tool.json for tool in tools]} for app, tools in listed.catalog.apps.items()},
    }

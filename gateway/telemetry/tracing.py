"""Whether to trace. OpenTelemetry is imported only when the standard variables name a collector."""

import os
from typing import TYPE_CHECKING

from gateway.runtime.log import log

if TYPE_CHECKING:
    from gateway.telemetry.spans import Tracing

_PROTOCOL = "http/protobuf"


def _setting(name: str) -> str:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")


def tracer_from_environment() -> "Tracing | None":
    """These variables are often set for a whole machine, so what the door cannot follow does not stop it."""
    exporters = (os.environ.get("OTEL_TRACES_EXPORTER") or "otlp").lower().replace(" ", "").split(",")
    if not _setting("ENDPOINT") or "otlp" not in exporters or os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return None
    if _setting("PROTOCOL") not in ("", _PROTOCOL):
        log.warning("traces are off", fix=f"set OTEL_EXPORTER_OTLP_PROTOCOL={_PROTOCOL}, the only one supported")
        return None
    try:
        from gateway.telemetry.spans import Tracing

        return Tracing()
    except ModuleNotFoundError:
        log.warning("traces are off", fix="install fleetdoor with its `otel` extra")
    except ValueError as error:
        log.warning("traces are off", fix=f"correct the OTEL_* variables: {error}")
    return None

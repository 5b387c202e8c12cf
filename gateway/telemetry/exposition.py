"""An overview as Prometheus metrics."""

from collections.abc import Iterator
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from gateway import __version__
from gateway.telemetry.meter import BOUNDS
from gateway.telemetry.overview import Overview

_EDGES = [*map(floatToGoString, BOUNDS), "+Inf"]
_PROCESS_STATES = ("idle", "starting", "up", "down")
# Present from the start: `increase()` misses the step by which a series appears.
_COMMON_OUTCOMES = ("ok", "tool_error", "error", "unavailable", "interrupted")
_COMMON_REFUSALS = ("unauthenticated", "forbidden", "denied", "rate_limited", "out_of_service")


class Exposition(Collector):
    def __init__(self, overview: Overview, *, with_refusals: bool) -> None:
        self._overview = overview
        self._with_refusals = with_refusals

    def collect(self) -> Iterator[Metric]:
        build = GaugeMetricFamily("fleetdoor_build_info", "The door's version.", labels=["version"])
        build.add_metric([__version__], 1)
        yield build
        yield from self._calls()
        yield from self._apps()
        if self._with_refusals:
            refusals = CounterMetricFamily("fleetdoor_refusals", "Requests that the door refused.", labels=["reason"])
            for reason, count in (dict.fromkeys(_COMMON_REFUSALS, 0) | self._overview.refusals).items():
                refusals.add_metric([reason], count)
            yield refusals

    def _calls(self) -> Iterator[Metric]:
        labels = ["app", "outcome"]
        calls = CounterMetricFamily("fleetdoor_calls", "Requests that were routed to an app.", labels=labels)
        latency = HistogramMetricFamily("fleetdoor_call_duration_seconds", "How long they took.", labels=labels)
        for app in self._overview.apps:
            for outcome in dict.fromkeys((*_COMMON_OUTCOMES, *app.calls)):
                series = app.calls.get(outcome, [])
                calls.add_metric([app.name, outcome], sum(series[:-1]))
                if series:
                    buckets = list(zip(_EDGES, accumulate(series[:-1]), strict=True))
                    latency.add_metric([app.name, outcome], buckets, series[-1])
        yield from (calls, latency)

    def _apps(self) -> Iterator[Metric]:
        answered = GaugeMetricFamily("fleetdoor_app_answered", "1 if it answered its last tools/list.", labels=["app"])
        asked = GaugeMetricFamily("fleetdoor_app_asked_timestamp_seconds", "When that list was.", labels=["app"])
        process = GaugeMetricFamily("fleetdoor_app_process", "1 for the state of its process.", labels=["app", "state"])
        restarts = CounterMetricFamily("fleetdoor_app_restarts", "Starts after an exit or a failure.", labels=["app"])
        for app in self._overview.apps:
            if app.listed is not None:
                answered.add_metric([app.name], not app.listed.reason)
                asked.add_metric([app.name], app.listed.at)
            if app.process:
                restarts.add_metric([app.name], app.restarts)
                for state in _PROCESS_STATES:
                    process.add_metric([app.name, state], state == app.process)
        yield from (answered, asked, process, restarts)

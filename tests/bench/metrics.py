"""What counting calls costs."""

from tests.bench import fronts
from tests.bench.fleet import http_apps
from tests.bench.groups import group
from tests.bench.load import Calls
from tests.bench.report import Row


@group("metrics")
def cost_of_metrics(rig):
    """A small call with `[telemetry] metrics` on, against the same call with it off."""
    apps = http_apps(rig, 1)
    on, off = (Calls(rig, fronts.door(rig, apps, telemetry={"metrics": metrics})) for metrics in (True, False))
    got = rig.interleave(on=on, off=off)
    yield Row("CPU for a call with metrics", got["on"]["cpu_us"], "µs", "without", got["off"]["cpu_us"], at_most=1.05)

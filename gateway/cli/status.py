"""`status`: what the console shows of the apps."""

from typing import TypeVar

import msgspec

from gateway.cli.client import CannotAsk, DoorClient
from gateway.cli.terminal import print_json, printable, table
from gateway.protocol import jsonrpc
from gateway.telemetry.status import AppStatus, Status

T = TypeVar("T")

_BARS = "▁▂▃▄▅▆▇█"
_MINUTES = 10


class _Output(msgspec.Struct):
    lines: list[str]


def show(client: DoorClient, name: str | None, *, as_json: bool) -> None:
    status, output = _get(client, "/v1/status", Status), None
    if name is not None:
        status.apps = [app for app in status.apps if app.name == name]
        if not status.apps:
            raise CannotAsk(f"{client.place} has no app {name!r} that this caller may use")
        if status.staff:
            output = _get(client, f"/v1/status/apps/{name}/output", _Output).lines
    if as_json:
        print_json(jsonrpc.encode(msgspec.structs.asdict(status) | ({} if output is None else {"output": output})))
        return
    header = ("APP", "STATE", "CALLS", "FAILED", "MEAN", "P95", "RESTARTS", f"LATENCY, {_MINUTES} MIN")
    table(header, [_row(app, status) for app in status.apps])
    notes = [note for app in status.apps for note in _troubles(app, status.now)]
    if status.refusals:
        notes.append("refused: " + ", ".join(f"{count} {reason}" for reason, count in sorted(status.refusals.items())))
    for paragraph in filter(None, (notes, output)):
        print("", *(printable(line, keep="\t") for line in paragraph), sep="\n")


def _get(client: DoorClient, path: str, kind: type[T]) -> T:
    response = client.send("GET", path)
    try:
        if response.is_success:
            return msgspec.json.decode(response.content, type=kind)
        if error := jsonrpc.decode(response.content).error:
            raise CannotAsk(f"{client.place}: {error.message}")
    except jsonrpc.UNREADABLE:
        pass
    raise CannotAsk(f"{client.place} answered HTTP {response.status_code}, and not as a door does")


def _row(app: AppStatus, status: Status) -> tuple[object, ...]:
    counts = (sum(app.calls.values()), app.failed) if status.metrics else ("-", "-")
    p95 = "-" if app.p95_ms is None else f"<={_duration(app.p95_ms)}"
    mean = "-" if app.mean_ms is None else _duration(app.mean_ms)
    return app.name, app.state, *counts, mean, p95, app.restarts if app.restartable else "-", _trend(app, status.now)


def _duration(ms: float) -> str:
    return f"{ms:.3g} ms" if ms < 999.5 else f"{ms / 1000:.3g} s"


def _trend(app: AppStatus, now: float) -> str:
    """One bar for each minute's mean."""
    calls, took = [0] * _MINUTES, [0.0] * _MINUTES
    for end, count, mean in app.history:
        minute = _MINUTES - 1 - min(max(int(now - end) // 60, 0), _MINUTES - 1)
        calls[minute] += count
        took[minute] += count * mean
    means = [ms / count if count else 0 for ms, count in zip(took, calls, strict=True)]
    return "".join(_BARS[round(mean / max(means) * (len(_BARS) - 1))] if mean else "·" for mean in means)


def _troubles(app: AppStatus, now: float) -> list[str]:
    notes = [f"{app.name}: {app.detail}"] if app.detail else []
    if error := app.last_error:
        said = ": ".join(filter(None, (error.reason, error.text)))
        notes.append(f"{app.name}: last error, {max(now - error.at, 0):.0f} s ago: {said}")
    return notes

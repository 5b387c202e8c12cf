"""The release gate: did every app answer, and does it still serve what it did?"""

import json
import time
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import to_builtins

from gateway import CommandError
from gateway.cli import baseline as baselines
from gateway.cli.baseline import Baseline, Change
from gateway.cli.client import CannotAsk, DoorClient, read_list
from gateway.cli.terminal import complain, printable, table
from gateway.protocol import names
from gateway.protocol.reports import Report
from gateway.views.catalog import Listed

_RETRY_EVERY = 0.25
_FILTERED = "the baseline was saved by a caller who may not see every tool, so only those in it were compared"


@dataclass
class Verdict:
    report: Report
    failures: dict[str, list[str]] = field(default_factory=dict)  # by app
    error: str = ""  # why the door could not be asked, or the baseline not be used
    listed: Listed | None = None
    baseline: Baseline | None = None
    changes: list[Change] = field(default_factory=list)

    @property
    def status(self) -> int:
        return 2 if self.error else 1 if self.failures else 0

    @property
    def apps(self) -> list[str]:
        return list(self.report.answered | self.failures)

    def fail(self, app: str, why: str) -> None:
        self.failures.setdefault(app, []).append(why)


def _judge(client: DoorClient, expected: list[str], baseline: Baseline | None) -> Verdict:
    try:
        listed = read_list(client, client.ask(names.TOOLS.method, {}, {names.GATE_KEY: True}))
    except CannotAsk as error:
        return Verdict(Report({}), error=str(error))
    report = listed.report
    verdict = Verdict(report, listed=listed, baseline=baseline)
    for absent in report.unavailable:
        verdict.fail(absent.app, f"{absent.reason}: {absent.error}")
    for withheld in report.withheld:
        if withheld.is_malformed:
            verdict.fail(withheld.app, f"the tool {withheld.name!r} is {withheld.reason}")
    for app in expected:
        if app not in verdict.apps:
            verdict.fail(app, "missing: the door has no such app")
    if not verdict.apps:
        verdict.fail("(fleet)", "empty: the door has no apps")
    if baseline is not None:
        verdict.changes = list(baselines.changes(baseline, listed))
    for change in verdict.changes:
        if change.breaks:
            verdict.fail(change.app, f"the tool {change.tool!r} {change.detail}")
    return verdict


def _await_verdict(client: DoorClient, expected: list[str], wait: float, baseline_file: Path | None) -> Verdict:
    try:
        baseline = None if baseline_file is None else baselines.load(baseline_file)
    except CommandError as error:
        return Verdict(Report({}), error=str(error))
    deadline = time.monotonic() + wait
    while (verdict := _judge(client, expected, baseline)).status and time.monotonic() < deadline:
        time.sleep(_RETRY_EVERY)
    return verdict


def run(
    client: DoorClient,
    expected: list[str],
    wait: float,
    *,
    as_json: bool,
    junit: Path | None,
    baseline: Path | None,
    save: Path | None,
) -> int:
    verdict = _await_verdict(client, expected, wait, baseline)
    if save is not None and verdict.listed is not None and not verdict.status:
        try:
            baselines.save(save, verdict.listed)
        except OSError as error:
            verdict.error = f"cannot write {save}: {error.strerror}"
    elif save is not None:
        complain(f"{save} was not written, since the gate did not pass")
    if as_json:
        print(json.dumps(_document(verdict), indent=2))
    elif verdict.error:
        complain(verdict.error)
    else:
        _print(verdict)
    if junit is not None:
        try:
            _write_junit(verdict, junit)
        except OSError as error:
            complain(f"cannot write {junit}: {error.strerror}")
            return 2
    return verdict.status


def _document(verdict: Verdict) -> dict[str, object]:
    document: dict[str, object] = {
        "ok": verdict.status == 0,
        "answered": verdict.report.answered,
        "unavailable": to_builtins(verdict.report.unavailable),
        "withheld": to_builtins(verdict.report.withheld),
        "failures": [{"app": app, "error": why} for app, whys in verdict.failures.items() for why in whys],
    }
    if verdict.baseline is not None:
        document["baseline"] = {"whole": verdict.baseline.whole, "changes": [c._asdict() for c in verdict.changes]}
    return document | ({"error": verdict.error} if verdict.error else {})


def _print(verdict: Verdict) -> None:
    failures, answered = verdict.failures, verdict.report.answered
    rows = [
        (app, "FAIL" if app in failures else "ok", answered.get(app, "-"), "; ".join(failures.get(app, ())))
        for app in verdict.apps
    ]
    table(("APP", "STATE", "TOOLS", ""), rows)
    for withheld in verdict.report.withheld:
        if not withheld.is_malformed:
            print(printable(f"note: {withheld.app}'s {withheld.name} is withheld ({withheld.reason})"))
    if verdict.baseline is not None and not verdict.baseline.whole:
        print(f"note: {_FILTERED}")
    for change in verdict.changes:
        if not change.breaks:
            print(printable(f"note: {change.app}'s {change.tool} {change.detail}"))
        if change.kind == "description":
            print(f"  - {printable(change.before)}\n  + {printable(change.after)}")
    count = "1 app" if len(answered) == 1 else f"all {len(answered)} apps"
    print(f"\nFAIL: {printable(', '.join(failures))}" if failures else f"\nPASS: {count} answered")


def _write_junit(verdict: Verdict, path: Path) -> None:
    from xml.etree import ElementTree

    counts = {"tests": len(verdict.apps) or 1, "failures": len(verdict.failures), "errors": int(bool(verdict.error))}
    suite = ElementTree.Element("testsuite", {key: str(n) for key, n in counts.items()}, name="fleetdoor gate")
    for app in verdict.apps or ["(door)"]:
        case = ElementTree.SubElement(suite, "testcase", classname="fleetdoor.gate", name=printable(app))
        if problem := verdict.error or "; ".join(verdict.failures.get(app, ())):
            ElementTree.SubElement(case, "error" if verdict.error else "failure", message=printable(problem))
    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree.ElementTree(suite).write(path, encoding="utf-8", xml_declaration=True)

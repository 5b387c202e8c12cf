"""Rows, their verdicts, and the table that shows them."""

import os
import platform
import re
import subprocess
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import psutil

from tests.bench.fronts import FASTMCP_VERSION
from tests.bench.rig import Samples, program


@dataclass
class Row:
    """A figure, perhaps beside a baseline. A bound holds for the ratio of their medians, or else for the figure."""

    measure: str
    figure: Samples
    unit: str
    versus: str = ""
    baseline: Samples | None = None
    at_most: float | None = None
    at_least: float | None = None

    @property
    def ratio(self):
        return self.figure.median / self.baseline.median if self.baseline else None

    @property
    def passed(self):
        """None for a row that only informs."""
        value = self.ratio if self.baseline else self.figure.median
        if self.at_most is not None:
            return value <= self.at_most
        return None if self.at_least is None else value >= self.at_least

    def cells(self):
        scale = "x" if self.baseline else f" {self.unit}"
        bounds = {"at most": self.at_most, "at least": self.at_least}
        return [
            self.measure,
            _amount(self.figure, self.unit),
            f"{self.versus}: {_amount(self.baseline, self.unit)}" if self.baseline else "",
            f"{_number(self.ratio)}x" if self.baseline else "",
            "".join(f"{words} {_number(bound)}{scale}" for words, bound in bounds.items() if bound is not None),
            {True: "pass", False: "**FAIL**", None: ""}[self.passed],
        ]

    def as_json(self):
        return vars(self) | {"median": self.figure.median, "ratio": self.ratio, "passed": self.passed}


@dataclass
class Unmeasured:
    """Stands in for the rows that a group could not give. It fails the run."""

    measure: str
    error: str
    passed: bool = False

    def cells(self):
        return [self.measure, self.error.splitlines()[0][:200].replace("|", r"\|"), "", "", "", "**FAIL**"]

    def as_json(self):
        return vars(self)


def _number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _amount(samples, unit):
    spread = f" ({_number(min(samples))} to {_number(max(samples))})" if len(samples) > 1 else ""
    return f"{_number(samples.median)} {unit}{spread}"


def _version_of(name):
    run = subprocess.run([program(name), "-v"], capture_output=True, text=True)
    found = re.search(r"\d+\.\d+\.\d+", (run.stdout + run.stderr).splitlines()[0])
    return found[0] if found else "unknown"


def environment(fastmcp):
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = psutil.virtual_memory().total / 2**30
    versions = {
        "Linux": platform.release(),
        "Python": platform.python_version(),
        **{name: version(name) for name in ("fleetdoor", "uvicorn", "uvloop", "httptools", "msgspec")},
        **{name: _version_of(name) for name in ("nginx", "wrk")},
        **({"FastMCP": FASTMCP_VERSION} if fastmcp else {}),
    }
    return {
        "hardware": f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GiB",
        "load_average": os.getloadavg()[0],
        "versions": versions,
    }


def markdown(rows, machine, notes):
    table = [["Measure", "Figure", "Beside", "Ratio", "Target", "Result"], ["---"] * 6, *(row.cells() for row in rows)]
    return "\n".join(
        [
            *("| " + " | ".join(cells) + " |" for cells in table),
            "",
            "- Figures are medians of interleaved rounds, with the lowest and highest round in brackets.",
            f"- Hardware: {machine['hardware']}. Load average before the run: {machine['load_average']:.1f}.",
            "- Versions: " + ", ".join(f"{name} {number}" for name, number in machine["versions"].items()) + ".",
            *(f"- {note}" for note in notes),
        ]
    )

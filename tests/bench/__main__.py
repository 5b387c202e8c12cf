"""`python -m tests.bench [GROUP...]`: exit 0 if every target holds, 1 if one does not, 2 if nothing can be measured."""

import argparse
import http.client
import importlib
import json
import resource
import signal
import sys
from pathlib import Path

from tests.bench import BenchError, report
from tests.bench.groups import GROUPS
from tests.bench.rig import Rig, pick_cores

# Each registers its groups.
for _module in ("guards", "paths", "sizes", "commands", "hoziron", "rest", "views", "metrics", "scale"):
    importlib.import_module(f"tests.bench.{_module}")


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="python -m tests.bench",
        description="Measure the door against its speed targets.",
        epilog="groups:\n" + "\n".join(f"  {name:10} {group.__doc__}" for name, group in GROUPS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("groups", nargs="*", metavar="GROUP", help="the groups of rows to measure (default: all)")
    parser.add_argument("--quick", action="store_true", help="fewer rounds, and not the million calls")
    parser.add_argument("--no-fastmcp", dest="fastmcp", action="store_false", help="leave FastMCP and its targets out")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows, with every round's figure")
    options = parser.parse_args()
    if unknown := [name for name in options.groups if name not in GROUPS]:
        parser.error(f"there is no group {unknown[0]!r}; choose from {', '.join(GROUPS)}")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: there is no directory {options.json.parent}")
    if sys.platform != "linux":
        parser.error("the benchmark pins processes to cores, which needs Linux")
    return options


def measure(name, options):
    """The group's rows. One that breaks down fails the run, and the other groups are still measured."""
    print(f"Measuring {name}", file=sys.stderr)
    try:
        with Rig(options.quick, options.fastmcp) as rig:
            yield from GROUPS[name](rig)
    except (BenchError, OSError, http.client.HTTPException, json.JSONDecodeError) as error:
        reason = str(error) if isinstance(error, BenchError) else repr(error)
        print(f"{name}: {reason}", file=sys.stderr)
        yield report.Unmeasured(f"Group `{name}` broke down", reason)


def main():
    options = parse_arguments()
    try:
        pick_cores()
        machine = report.environment(options.fastmcp)
    except BenchError as error:
        print(error, file=sys.stderr)
        return 2
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind, so that no child outlives the run
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # for the listeners, at both ends

    rows = [row for name in options.groups or GROUPS for row in measure(name, options)]
    notes = []
    if options.quick:
        notes.append("A quick run: there were fewer rounds, and the million calls were not made.")
    if not options.fastmcp:
        notes.append("FastMCP was left out, so the targets against it were not checked.")
    print(report.markdown(rows, machine, notes))
    if options.json:
        document = machine | {"notes": notes, "rows": [row.as_json() for row in rows]}
        options.json.write_text(json.dumps(document, indent=2) + "\n")
    return int(any(row.passed is False for row in rows))


if __name__ == "__main__":
    sys.exit(main())

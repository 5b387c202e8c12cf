"""Breaks a copy of the door on purpose, and shows that the tests notice.

    python -m tests.mutants [NAME...]

Exit 0 if every mutant is caught, 1 if one survives, and 2 if the table or the unbroken door is at fault.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.guards.mutations import MUTATIONS

ROOT = Path(__file__).parent.parent
PASSED, FAILED = 0, 1  # pytest's other exit codes say that the tests did not run


class Mutant(NamedTuple):
    file: str
    old: str
    new: str
    tests: list[str]  # each must fail


LISTS, OUTAGES, GATE = "tests/federation/test_lists.py", "tests/federation/test_outages.py", "tests/cli/test_gate.py"
MUTANTS = {
    "drop-an-app": Mutant(
        "gateway/federation/fleet.py",
        "{member.name: member for member in fleet}",
        "{member.name: member for member in fleet[:-1]}",
        [
            f"{LISTS}::test_the_union_is_in_config_order_and_then_each_apps_own",
            f"{GATE}::test_the_gate_passes_when_every_app_answers",
        ],
    ),
    "silence-the-outage-report": Mutant(
        "gateway/federation/lists.py",
        "{names.UNAVAILABLE_KEY: unavailable} if unavailable else {}",
        "{}",
        [
            f"{OUTAGES}::test_an_app_that_is_down_is_named_until_it_is_up",
            f"{GATE}::test_the_gate_fails_and_names_the_app_that_did_not_answer",
        ],
    ),
    "ask-only-the-first-app": Mutant(
        "gateway/federation/lists.py",
        "edition = self._fleet(call.scope),",
        "edition = self._fleet(call.scope)[:1],",
        [f"{LISTS}::test_every_app_is_asked_every_time", f"{GATE}::test_the_gate_passes_when_every_app_answers"],
    ),
} | {name: Mutant(*row) for name, row in MUTATIONS.items()}


class Unsound(Exception):
    """Nothing can be learnt from this run."""


def passes(copy, tests):
    # Without bytecode, a file that is changed twice within a second cannot be taken for its former self.
    env = os.environ | {"PYTHONPATH": str(copy), "PYTHONDONTWRITEBYTECODE": "1"}
    argv = [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", *tests]
    done = subprocess.run(argv, cwd=copy, env=env, capture_output=True, text=True)
    summary = done.stdout.strip().rpartition("\n")[2]
    # An error in a fixture is a door that did not start, which any test would notice.
    if done.returncode not in (PASSED, FAILED) or (done.returncode == FAILED and "failed" not in summary):
        raise Unsound(f"the tests did not run:\n{done.stdout}{done.stderr}")
    return done.returncode == PASSED


def blind_tests(copy, mutant):
    """The mutant's tests that pass in spite of it."""
    path = copy / mutant.file
    source = path.read_text()
    path.write_text(source.replace(mutant.old, mutant.new))
    try:
        return [test for test in mutant.tests if passes(copy, [test])]
    finally:
        path.write_text(source)


def all_are_caught(copy, mutants):
    for folder in ("gateway", "subsystems", "tests"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", copy)
    for name, mutant in mutants.items():
        path = copy / mutant.file
        if not path.is_file() or path.read_text().count(mutant.old) != 1:
            raise Unsound(f"{name}: {mutant.file} must hold {mutant.old!r} exactly once")
    tests = sorted({test for mutant in mutants.values() for test in mutant.tests})
    if not passes(copy, tests):
        raise Unsound(f"the tests fail without any mutation: pytest {' '.join(tests)}")
    caught = True
    for name, mutant in mutants.items():
        blind = blind_tests(copy, mutant)
        print(f"SURVIVED  {name}: passed {', '.join(blind)}" if blind else f"caught    {name}", flush=True)
        caught = caught and not blind
    return caught


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.mutants", description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(MUTANTS)}")
    names = parser.parse_args().names or MUTANTS
    if unknown := [name for name in names if name not in MUTANTS]:
        parser.error(f"no mutant is named {', '.join(unknown)}")
    try:
        with tempfile.TemporaryDirectory() as copy:
            return 0 if all_are_caught(Path(copy), {name: MUTANTS[name] for name in names}) else 1
    except Unsound as error:
        print(error, file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())

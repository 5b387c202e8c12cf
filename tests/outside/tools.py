"""Other people's programs, installed on first use into the checkout's git-ignored `.tools/`.

Any number of processes may ask at once. `python -m tests.outside.tools` installs the Node and PyPI ones ahead of time.
"""

import fcntl
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

TOOLS = Path(__file__).resolve().parents[2] / ".tools"
PACKAGE_JSON = Path(__file__).with_name("package.json")
OLDEST_NODE = 22
PYPI_SERVERS = ("mcp-server-time==2026.10.19", "mcp-server-git==2026.10.19")
SCHEMA_REVISIONS = ("2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28")


class ToolError(RuntimeError):
    """A program could not be installed or run."""


def _run(*command, **options):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    if done.returncode:
        raise ToolError(f"{' '.join(map(str, command))} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def _installed(name, recipe, install):
    """The folder `.tools/NAME`, made afresh by `install` unless it was completed from this same recipe."""
    TOOLS.mkdir(exist_ok=True)
    folder = TOOLS / name
    receipt = folder / ".recipe"
    with (TOOLS / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not receipt.exists() or receipt.read_text() != recipe:
            if folder.exists():
                shutil.rmtree(folder)
            install(folder)
            receipt.write_text(recipe)
    return folder


def _from_conda(name, package):
    def install(folder):
        if not shutil.which("micromamba"):
            raise ToolError(f"These tests need {package}. Put `{name}` on PATH, or `micromamba` to install it with.")
        _run("micromamba", "create", "--yes", "--prefix", folder, "--override-channels", "-c", "conda-forge", package)

    path = _installed("conda-" + re.match(r"[\w.-]+", package)[0], package, install) / "bin" / name
    if not path.exists():
        raise ToolError(f"conda-forge's {package} has no program named {name}.")
    return path


def program(name, conda_package):
    """The program on PATH, or else conda-forge's, as in `program("initdb", "postgresql")`."""
    found = shutil.which(name)
    return Path(found) if found else _from_conda(name, conda_package)


@cache
def node():
    found = shutil.which("node")
    if found and int(_run(found, "--version").lstrip("v").partition(".")[0]) >= OLDEST_NODE:
        return Path(found)
    return _from_conda("node", f"nodejs>={OLDEST_NODE}")


@cache
def node_modules():
    """The packages of package.json. A script finds them with this as NODE_PATH and `require`."""
    manifest = PACKAGE_JSON.read_text()

    def install(folder):
        folder.mkdir()
        (folder / "package.json").write_text(manifest)
        path = f"{node().parent}{os.pathsep}{os.environ['PATH']}"
        _run(
            "npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", cwd=folder, env=os.environ | {"PATH": path}
        )

    return _installed("npm", manifest, install) / "node_modules"


def npm_command(name):
    """The command line for `conformance`, or for `mcp-server-` and `everything`, `filesystem` or `memory`."""
    return [str(node()), str((node_modules() / ".bin" / name).resolve(strict=True))]


def pypi_server(name):
    """`mcp-server-time` or `mcp-server-git`, in a virtualenv apart from the project's."""

    def install(folder):
        _run(sys.executable, "-m", "venv", folder)
        _run(folder / "bin" / "python", "-m", "pip", "install", "--no-compile", *PYPI_SERVERS)

    return _installed("pypi", " ".join([sys.version, *PYPI_SERVERS]), install) / "bin" / name


def _conformance_file(path):
    return node_modules() / "@modelcontextprotocol" / "conformance" / path


@dataclass(frozen=True)
class Verdict:
    """True if the scenario passed. It shows its failures when an assertion prints it."""

    failures: tuple[str, ...]
    warnings: tuple[str, ...] = ()

    def __bool__(self):
        return not self.failures


def scored_scenarios(revision):
    requirements = _conformance_file(f"requirements/{revision}.yaml").read_text()
    section = re.search(r"^server:\n((?:[ #].*\n)+)", requirements, re.MULTILINE)
    return re.findall(r"^ +- (\S+)", section[1], re.MULTILINE)


def run_conformance(url, revision, timeout=300):
    """Run the official suite against an endpoint, and return {scenario: Verdict} for each scored scenario."""
    with tempfile.TemporaryDirectory() as output:
        command = [*npm_command("conformance"), "server", "--url", url, "--requirements", revision, "-o", output]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=timeout)
        checks = {
            re.fullmatch(r"server-(.+)-\d{4}-\d\d-\d\dT.*", path.parent.name)[1]: json.loads(path.read_text())
            for path in Path(output).glob("*/checks.json")
        }
    if not checks:
        raise ToolError(f"The conformance suite recorded nothing:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return {scenario: _verdict(checks.get(scenario, [])) for scenario in scored_scenarios(revision)}


def _verdict(checks):
    def having(status):
        return tuple(f"{each['id']}: {each.get('errorMessage')}" for each in checks if each["status"] == status)

    unproven = () if having("SUCCESS") else ("no check succeeded",)
    return Verdict(having("FAILURE") or unproven, having("WARNING"))


# The suite's bundle holds the schemas as consecutive object literals, and then a table of them by revision.
_PRINT_SCHEMAS = """
const bundle = require("fs").readFileSync(process.argv[1], "utf8");
const start = bundle.search(/[\\w$]+=\\{\\$schema:`[^`]+`,definitions:/);
const table = /;const [\\w$]+=(\\{"2025-03-26":[^}]+\\})/.exec(bundle);
const source = `var ${bundle.slice(start, table.index)}; (${table[1].replace(/\\[[\\w$]+\\]/, '"2026-07-28"')})`;
process.stdout.write(JSON.stringify(require("vm").runInNewContext(source)));
"""


@cache
def schema(revision):
    """A revision's official JSON schema, as the conformance suite carries it. It has none for 2024-11-05."""
    if revision not in SCHEMA_REVISIONS:
        raise ToolError(f"No schema for {revision}; the conformance suite has {', '.join(SCHEMA_REVISIONS)}.")

    def install(folder):
        folder.mkdir()
        (folder / "schemas.json").write_text(_run(node(), "-e", _PRINT_SCHEMAS, _conformance_file("dist/index.js")))

    folder = _installed("schemas", PACKAGE_JSON.read_text() + _PRINT_SCHEMAS, install)
    found = json.loads((folder / "schemas.json").read_text())[revision]
    # Two of the copies say "integer" where the specification says "number". The suite makes the same correction.
    number = (found.get("$defs") or found["definitions"]).get("NumberSchema", {}).get("properties", {})
    for bound in number.keys() & {"minimum", "maximum", "default"}:
        number[bound]["type"] = "number"
    return found


if __name__ == "__main__":
    print(node(), node_modules(), pypi_server("mcp-server-time").parent, sep="\n")

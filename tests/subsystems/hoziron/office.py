"""A door with hoziron and the desk app behind it, and what the tests say to it."""

import json
import subprocess
import sys
from pathlib import Path

import psutil

from tests.door import ROOT, eventually, toml

HERE = Path(__file__).parent
FINISHED = ("completed", "failed")


def write_definitions(directory, definitions):
    path = directory / "hoziron.toml"
    path.write_text("".join(f"{name} = {toml(table)}\n" for name, table in definitions.items()))
    return path


class Office:
    """`start` may be called again on the same directory, after `stop` or `kill`."""

    def __init__(self, door_for, directory):
        self.directory, self._door_for, self._keys = directory, door_for, {}

    def start(self, definitions, env=None, desk=None, **sections):
        write_definitions(self.directory, definitions)
        hoziron = {"run": ["python", "-m", "subsystems.hoziron", "hoziron.toml"], "delegate": True, "env": env or {}}
        desk = {"run": ["python", HERE / "desk.py"], "env": {"DESK": self.directory}} | (desk or {})
        apps = {"hoziron": hoziron, "desk": desk}
        for app in apps.values():
            app.update(pii_scope="office", env={"PYTHONPATH": ROOT} | app["env"])
        self.door = self._door_for(apps, directory=self.directory, auth={"mode": "keys"}, **sections).wait_ready()
        return self

    @property
    def data(self):
        return self.directory / "state/apps/hoziron"

    def key(self, name, role):
        if name not in self._keys:
            made = self.door.command("keys", "create", name, "--role", role)
            assert made.returncode == 0, made.stderr
            self._keys[name] = made.stdout.strip()
        return self._keys[name]

    def caller(self, name, role="developer"):
        return self.door.client(key=self.key(name, role))

    @property
    def admin(self):
        return self.caller("root", "admin")

    def calls(self, tag):
        path = self.directory / f"{tag}.calls"
        return len(path.read_text()) if path.exists() else 0

    def open_gate(self, tag):
        (self.directory / f"{tag}.open").touch()

    def process_of(self, word):
        children = psutil.Process(self.door.process.pid).children(recursive=True)
        (found,) = [child for child in children if any(word in argument for argument in child.cmdline())]
        return found

    def kill(self):
        """`kill -9` of hoziron and of the door."""
        self.process_of("subsystems.hoziron").kill()
        self.door.process.kill()
        self.door.process.wait()


def answer(client, tool, **arguments):
    result = client.call(tool, arguments)
    assert not result.get("isError"), result
    return result["structuredContent"]


def refusal(client, tool, **arguments):
    result = client.call(tool, arguments)
    assert result.get("isError"), result
    return result["content"][0]["text"].removeprefix(f"Error executing tool {tool}: ")


def script(*turns):
    return json.dumps(turns)


def start(client, workflow, **given):
    return answer(client, "hoziron_workflow", action="start", workflow=workflow, input=given)["run_id"]


def status(client, run_id):
    return answer(client, "hoziron_workflow", action="status", run_id=run_id)["run"]


def ended(client, run_id):
    return eventually(lambda: (run := status(client, run_id))["state"] in FINISHED and run, timeout=60)


def states(run):
    return {step["name"]: step["state"] for step in run["steps"]}


def audited(client, category, **filters):
    """Oldest first."""
    events = answer(client, "hoziron_audit", category=category, limit=500, **filters)["events"]
    return [(event["actor"], event["action"], event["target"], event["outcome"]) for event in reversed(events)]


def note(name, tag=None, **keys):
    """A step that calls desk_note under the tag `INPUT_TAG-name`."""
    arguments = {"tag": tag or f"{{{{ input.tag }}}}-{name}"} | keys.pop("arguments", {})
    return {"name": name, "tool": "desk_note", "arguments": arguments} | keys


def wait(name, **keys):
    return note(name, **keys) | {"tool": "desk_wait"}


def command(*arguments):
    argv = [sys.executable, "-m", "subsystems.hoziron", *map(str, arguments)]
    return subprocess.run(argv, cwd=ROOT, capture_output=True, text=True, timeout=60)

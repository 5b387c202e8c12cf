"""What is done to the apps and to the config. Each fault is undone before its function returns."""

import signal
import time
from contextlib import suppress

import psutil

from tests.door import eventually
from tests.puppet.process import alive
from tests.soak.app import GO_WRONG
from tests.soak.fleet import APPS, EXTERNAL, VISITOR

_RELOADED, _NOT_RELOADED = "config reloaded", "config not reloaded; the old one keeps serving"
_LANES = 2


class Faults:
    def __init__(self, door, fleet, evidence):
        self._door, self._fleet, self._evidence = door, fleet, evidence

    def lanes(self, random):
        """The apps in groups. One thread harms each group, so that faults overlap but never on one app."""
        apps = random.sample(list(APPS), len(APPS))
        return [apps[lane::_LANES] for lane in range(_LANES)]

    def harm_apps(self, apps, random, ended):
        for fault in _rounds([self._kill, self._freeze, self._restart, self._garble], random, ended, pause=0.6):
            with suppress(psutil.NoSuchProcess):  # a reload may take the process first
                fault(random.choice(apps), random)

    def harm_config(self, random, ended):
        for fault in _rounds([self._change_app, self._toggle_visitor, self._break_config], random, ended, pause=2):
            fault(random)
        if VISITOR in self._fleet.editions:
            self._toggle_visitor(random)

    def _end(self, app, number, fault, downtime):
        for process in self._fleet.processes(app):
            process.send_signal(number)
            eventually(lambda process=process: not alive(process))
            self._evidence.count(fault)
        if app in EXTERNAL:
            time.sleep(downtime)
            self._fleet.start(app)

    def _kill(self, app, random):
        self._end(app, signal.SIGKILL, "fault: app killed", random.uniform(0, 2))

    def _restart(self, app, random):
        self._end(app, signal.SIGTERM, "fault: app restarted", 0)

    def _freeze(self, app, random):
        """Some freezes end within the door's deadlines, and some outlast them."""
        frozen, seconds = self._fleet.processes(app), random.uniform(0.5, 4)
        try:
            for process in frozen:
                process.suspend()
            time.sleep(seconds)
            self._evidence.count("fault: app frozen", any(each.status() == psutil.STATUS_STOPPED for each in frozen))
        finally:
            for process in frozen:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def _garble(self, app, random):
        for process in self._fleet.processes(app):
            process.send_signal(GO_WRONG)

    def _change_app(self, random):
        self._fleet.editions[random.choice(list(APPS))] += 1
        self._reload(self._fleet.write_config, _RELOADED, "fault: config reloaded")

    def _toggle_visitor(self, random):
        if self._fleet.editions.pop(VISITOR, None) is None:
            self._fleet.editions[VISITOR] = 0
        self._reload(self._fleet.write_config, _RELOADED, "fault: config reloaded")

    def _break_config(self, random):
        path = self._door.directory / "fleetdoor.toml"
        self._reload(lambda: path.write_text("[apps"), _NOT_RELOADED, "fault: config broken")
        self._change_app(random)

    def _reload(self, write, event, fault):
        before = self._door.output.count(event)
        write()
        try:
            eventually(lambda: self._door.output.count(event) > before)
            self._evidence.count(fault)
        except AssertionError:
            self._evidence.violate("the door follows its config", f"it never logged {event!r}")


def _rounds(faults, random, ended, pause):
    """Every fault once, in a random order, again and again."""
    while True:
        for fault in random.sample(faults, len(faults)):
            if ended.wait(random.uniform(0, 2 * pause)):
                return
            yield fault

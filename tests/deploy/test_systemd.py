"""The unit, through systemd's own checks. Its commands run here without its sandbox."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from tests.deploy.host import DEPLOY, Host, attempt, run
from tests.door import eventually

pytestmark = pytest.mark.outside

UNIT = (DEPLOY / "fleetdoor.service").read_text()
SETTINGS = dict(re.findall(r"^(\w+)=(.*)", UNIT, re.MULTILINE))


@pytest.fixture
def host(tmp_path):
    (tmp_path / "opt").mkdir()
    (tmp_path / "opt/fleetdoor").symlink_to(sys.prefix)
    return Host(tmp_path)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd-analyze comes only with systemd")
def test_systemd_accepts_the_unit_and_finds_it_hardened(host):
    unit = host.write(str(host.root / "fleetdoor.service"), UNIT)
    verdict = attempt("systemd-analyze", "verify", "--recursive-errors=no", unit)
    assert (verdict.returncode, "fleetdoor" in verdict.stderr) == (0, False), verdict.stderr
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)  # an exposure of 2.0 in 10


def test_the_units_commands_start_reload_and_stop_a_door(host):
    # The sample's port is the default one, which may be taken here.
    sample = (DEPLOY / "fleetdoor.toml").read_text().replace("[server]", '[server]\nlisten = "127.0.0.1:8200"')
    config = host.write("/etc/fleetdoor/fleetdoor.toml", sample)
    with host.serving(shlex.split(SETTINGS["ExecStart"])) as door:
        run("fleetdoor", "gate", "--expect", "policies,claims", "--wait", "60", "--config", config, env=host.env)
        config.write_text(config.read_text() + "disabled = true\n")
        run(*SETTINGS["ExecReload"].replace("$MAINPID", str(door.pid)).split())
        eventually(lambda: "config reloaded" in (host.root / "door.log").read_text())
    assert door.returncode == 0
    assert Path(host.moved(f"/var/lib/{SETTINGS['StateDirectory']}/fleetdoor.db")).exists()

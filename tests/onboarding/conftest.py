import pytest

from tests.onboarding.machine import SECRET, Machine


@pytest.fixture
def machine(tmp_path, monkeypatch):
    machine = Machine(tmp_path.resolve())
    for name in ("XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "FLEETDOOR_KEY"):
        monkeypatch.delenv(name, raising=False)
    for name, value in {"HOME": str(machine.home), "SAMPLE_TOKEN": SECRET, "TOKEN": SECRET}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(machine.project)
    return machine

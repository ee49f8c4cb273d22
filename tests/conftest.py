import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def need():
    """Skips where a user lacks something; in CI, everything must be there."""

    def check(present, reason):
        if not present:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)

    return check


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the test data in ../shared/data is absent")
    return folder


@pytest.fixture
def bt(capfd, tmp_path, monkeypatch):
    """Runs `bt` in this process, in the test's own folder. A traceback fails the test."""
    from toolkit.cli.main import run

    monkeypatch.chdir(tmp_path)

    def call(*arguments, ok=True):
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            run([str(argument) for argument in arguments])
        stdout, stderr = capfd.readouterr()
        assert (not stop.value.code) == ok, f"exit code {stop.value.code}\n{stdout}\n{stderr}"
        return SimpleNamespace(stdout=stdout, stderr=stderr, exit_code=stop.value.code or 0)

    return call

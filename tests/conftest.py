import os
import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
# Hypothesis also draws the constants of whichever of our modules are imported by then, and has no setting
# against it. Its examples would depend on the tests that a worker happened to get first.
assert providers._get_local_constants
providers._get_local_constants = providers.Constants


@pytest.fixture(autouse=True)
def _pytorch_as_new():
    """Whatever this worker ran before."""
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)
        torch.set_flush_denormal(False)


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


@pytest.fixture(scope="module")
def label_studio(tmp_path_factory, need):
    """The login of a real server on loopback, which `bt annotate serve` starts with an empty database."""
    from toolkit.annotations.labelstudio import server
    from toolkit.base.errors import ToolkitError

    need(find_spec("label_studio_sdk"), "the annotate extra is not installed")
    try:
        server.install()
    except ToolkitError as error:
        need(False, str(error))
    folder = tmp_path_factory.mktemp("label-studio")
    with socket.create_server((server.HOST, 0)) as probe:
        port = probe.getsockname()[1]
    program = "from toolkit.cli.main import run; run()"
    command = [sys.executable, "-c", program, "annotate", "serve", "--port", str(port)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(folder))
        for name in ("LABEL_STUDIO_URL", "LABEL_STUDIO_API_KEY"):
            patch.delenv(name, raising=False)
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
            try:
                assert f"http://127.0.0.1:{port}/projects/" in process.stdout.readline()
                yield server.running()
            finally:
                process.terminate()
        assert process.returncode == 0 and server.running() is None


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

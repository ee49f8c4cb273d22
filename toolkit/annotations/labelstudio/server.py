"""Installs Label Studio into an environment of its own, and runs it on loopback.

One server holds all of a user's data sets, a project each. Its database is in the user's data
folder, since it may hold work that was not pulled yet.
"""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
from filelock import FileLock
from pydantic import BaseModel, Field

from toolkit.base import console, files
from toolkit.base.errors import ToolkitError
from toolkit.base.folders import cache_folder, data_folder

RELEASE = "1.23"
HOST = "127.0.0.1"
DEFAULT_PORT = 8080
_START_TIMEOUT_S = 600
_PROGRAMS = "Scripts" if os.name == "nt" else "bin"


class LocalServer(BaseModel):
    """server.json: the login, and the process that was started last."""

    username: str = "labeller@example.org"
    password: str = Field(default_factory=lambda: secrets.token_urlsafe(12))
    token: str = Field(default_factory=lambda: secrets.token_hex(20))
    port: int = DEFAULT_PORT
    pid: int = 0
    started: float = 0.0

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"


def home() -> Path:
    return data_folder() / "label-studio"


def running() -> LocalServer | None:
    """The user's server if its process is alive, so that the token never goes to whoever has the port."""
    server = _saved()
    try:
        process = psutil.Process(server.pid)
        alive = abs(process.create_time() - server.started) < 2 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return None
    return server if alive else None


def install() -> Path:
    """The label-studio program, installed on first use. An interrupted install starts again."""
    environment = cache_folder() / f"label-studio-{RELEASE}"
    python, done = environment / _PROGRAMS / "python", environment / ".installed"
    environment.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{environment}.lock"):
        if not (done.exists() and shutil.which(python)):
            console.note(f"Installing Label Studio {RELEASE} into {environment}: once, for some minutes.")
            _run_install_step([sys.executable, "-m", "venv", "--clear", str(environment)])
            # Compiling every module takes longer than the rest, and the server imports few of them.
            options = ("--disable-pip-version-check", "--no-compile")
            _run_install_step([str(python), "-m", "pip", "install", *options, f"label-studio=={RELEASE}.*"])
            done.touch()
    return environment / _PROGRAMS / "label-studio"


@contextmanager
def serve(port: int | None = None) -> Iterator[tuple[LocalServer, subprocess.Popen[bytes] | None]]:
    """Yields the server once it answers, and stops it afterwards. The process is None if it ran already."""
    home().mkdir(parents=True, exist_ok=True)
    home().chmod(0o700)
    process = None
    try:
        with FileLock(home() / "start.lock"):
            server = running()
            if server is None:
                program, server = install(), _saved()
                server.port = _free_port(port, server.port)
                console.note("Starting Label Studio. Its first start takes about a minute.")
                with (home() / "server.log").open("wb") as log:
                    process = subprocess.Popen(
                        [
                            program,
                            "start",
                            "--no-browser",
                            "--internal-host",
                            HOST,
                            "--port",
                            str(server.port),
                            "--enable-legacy-api-token",
                        ],
                        env=_environment(server),
                        cwd=home(),
                        stdin=subprocess.DEVNULL,
                        stdout=log,
                        stderr=log,
                    )
                server.pid, server.started = process.pid, psutil.Process(process.pid).create_time()
                files.write_json(home() / "server.json", server.model_dump())
                (home() / "server.json").chmod(0o600)
            _wait_until_listening(server)
        yield server, process
    finally:
        if process is not None:
            process.terminate()
            process.wait()


def failure(what: str) -> ToolkitError:
    """The error for a server that `what`, with the end of its log."""
    log = home() / "server.log"
    tail = "\n".join(log.read_text(errors="replace").splitlines()[-8:])
    return ToolkitError(f"Label Studio {what}: see {log}, which ends:\n{tail}")


def _saved() -> LocalServer:
    path = home() / "server.json"
    return files.read_model(path, LocalServer) if path.exists() else LocalServer()


def _run_install_step(command: list[str]) -> None:
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        env=_inherited(),
    ) as step:
        lines = list(console.track(step.stdout or [], "Installing"))
    if step.returncode:
        raise ToolkitError(
            "Label Studio could not be installed. Check the network and free space and run this again, "
            f"or use a lab's server with --url and --token. The installer said:\n{''.join(lines[-6:])}"
        )


def _inherited() -> dict[str, str]:
    dropped = ("PYTHONPATH", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE")
    return {name: value for name, value in os.environ.items() if name not in dropped}


def _free_port(asked: int | None, usual: int) -> int:
    for port in (usual, 0) if asked is None else (asked,):
        try:
            with socket.create_server((HOST, port)) as probe:
                return probe.getsockname()[1]
        except OSError:
            continue
    raise ToolkitError(f"Port {asked} is taken: choose another --port, or leave it out.")


def _environment(server: LocalServer) -> dict[str, str]:
    """Secrets go here and not on the command line, which other users can read."""
    settings = {
        "BASE_DATA_DIR": str(home()),
        "USERNAME": server.username,
        "PASSWORD": server.password,
        "USER_TOKEN": server.token,
        "HOST": server.url,
        "ALLOWED_HOSTS": f"{HOST},localhost",
        "CORS_ALLOW_ALL_ORIGINS": "false",
        "DISABLE_SIGNUP_WITHOUT_LINK": "true",
        "DEBUG": "false",
        "COLLECT_ANALYTICS": "false",
        "LATEST_VERSION_CHECK": "false",
        "SENTRY_DSN": "",
        "FRONTEND_SENTRY_DSN": "",
    }
    # Label Studio has no switch for the tips that it fetches from the web. With a proxy of no known
    # scheme, such requests fail before they connect.
    offline = {
        "https_proxy": "offline://none",
        "DJANGO_SETTINGS_MODULE": "label_studio.core.settings.label_studio",
    }
    return _inherited() | offline | {f"LABEL_STUDIO_{name}": value for name, value in settings.items()}


def _wait_until_listening(server: LocalServer) -> None:
    deadline = time.monotonic() + _START_TIMEOUT_S
    while time.monotonic() < deadline:
        if running() is None:
            raise failure("stopped while starting")
        try:
            socket.create_connection((HOST, server.port), timeout=5).close()
        except OSError:
            time.sleep(0.5)
        else:
            return
    raise failure(f"did not answer within {_START_TIMEOUT_S} s")

"""Runs `bt` commands, a JSON line each: undisturbed in this process, or under a fault in a fork of it.

Forking spares each trial the imports. A fault's `share`, from 0 to 1, says how far into the work it strikes.
"""

import contextlib
import ctypes
import errno
import io
import json
import logging
import os
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

from toolkit.base import staging
from toolkit.cli.main import run

CHANGES = {"os.mkdir", "os.rename", "os.link", "os.symlink", "os.remove", "os.rmdir"}
NEW_USER_AND_MOUNTS = 0x10000000 | 0x20000


class Watch:
    """Counts the changes that Python makes to files, and strikes before one of them."""

    changes, strike_at, strike = 0, float("inf"), None
    requests, last_request = 0, float("inf")

    @classmethod
    def answered(cls, record):
        """A filter for the log of httpx, which has a line for each answer."""
        cls.requests += 1
        if cls.requests > cls.last_request:
            die()

    @classmethod
    def hear(cls, event, arguments):
        by_name = event == "open" and not isinstance(arguments[0], int)
        writes = event in CHANGES or (by_name and arguments[2] & (os.O_WRONLY | os.O_RDWR))
        if writes and "__pycache__" not in str(arguments[0]):  # or a cold cache would move every fault
            cls.changes += 1
            if cls.changes > cls.strike_at:
                cls.strike(event, arguments)


def bt(arguments):
    output, code = io.StringIO(), 0
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        try:
            run(arguments)
        except SystemExit as stop:
            code = stop.code or 0
        except BaseException:
            traceback.print_exc()
            code = 1
    return {"code": code, "output": output.getvalue()}


def die(*_):
    os.killpg(0, signal.SIGKILL)


def kill_between_steps(arguments, share, usual):
    Watch.strike_at, Watch.strike = int(share * usual["changes"]), die
    return bt(arguments)


def kill_between_requests(arguments, share, usual):
    Watch.last_request = int(share * usual["requests"])
    return bt(arguments)


def kill_on_the_clock(arguments, share, usual):
    """Also reaches what a child process or a library in C writes."""
    signal.signal(signal.SIGALRM, die)
    signal.setitimer(signal.ITIMER_REAL, max(share * usual["seconds"], 1e-3))
    return bt(arguments)


def kill_within_a_file(arguments, share, usual):
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    return limit_files(arguments, share, usual)


def limit_files(arguments, share, usual):
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(usual["largest_bytes"] ** share),) * 2)
    return bt(arguments)


def refuse_new_files(arguments, share, usual):
    def refuse(event, arguments):
        if event not in ("os.remove", "os.rmdir") and not (
            event == "os.mkdir" and Path(arguments[0]).is_dir()
        ):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(arguments[0]))

    Watch.strike_at, Watch.strike = int(share * usual["changes"]), refuse
    return bt(arguments)


def fill_the_disk(arguments, share, usual):
    """Works on a copy in a small tmpfs of its own. Where that is not allowed, limits file sizes."""
    libc, home, ids = ctypes.CDLL(None), Path.cwd(), {"uid": os.getuid(), "gid": os.getgid()}
    try:
        if libc.unshare(NEW_USER_AND_MOUNTS):
            raise PermissionError
        Path("/proc/self/setgroups").write_text("deny")
        for kind, number in ids.items():
            Path(f"/proc/self/{kind}_map").write_text(f"{number} {number} 1")
        real = os.open(home, os.O_RDONLY)
        if libc.mount(b"tmpfs", bytes(home), b"tmpfs", 0, b"size=1g"):
            raise PermissionError
    except (OSError, AttributeError):
        return limit_files(arguments, share, usual)
    beneath = Path(f"/proc/self/fd/{real}")
    copy_tree(beneath, home)
    size = shutil.disk_usage(home).used + int(share * usual["written_bytes"])
    assert libc.mount(None, bytes(home), None, 32, b"size=%d" % size) == 0  # MS_REMOUNT
    os.chdir(home)
    result = bt(arguments)
    for path in beneath.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    copy_tree(home, beneath)
    return result


def copy_tree(source, target):
    """With times and hard links, by which `bt convert` knows its own work."""
    copies = {}

    def copy(old, new):
        first = copies.setdefault(Path(old).stat().st_ino, new)
        shutil.copy2(old, new) if first == new else os.link(first, new)

    shutil.copytree(source, target, symlinks=True, copy_function=copy, dirs_exist_ok=True)


def cap_memory(arguments, share, usual):
    import psutil

    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + usual["spare_bytes"],) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (usual["cpu_s"],) * 2)
    return bt(arguments)


def in_a_fork(fault, *arguments):
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            os.setsid()
            result = fault(*arguments)
            with os.fdopen(writer, "w") as pipe:
                json.dump(result, pipe)
        except BaseException:
            traceback.print_exc()
            os._exit(70)
        os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        answer = pipe.read()
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return {"code": code, "output": ""} if code else json.loads(answer)


def serve():
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    sys.dont_write_bytecode = True
    tempfile.gettempdir()  # its first call writes a file
    sys.addaudithook(Watch.hear)
    logging.getLogger("httpx").setLevel(logging.INFO)
    logging.getLogger("httpx").addFilter(Watch.answered)
    for line in sys.stdin:
        folder, arguments, fault, *details = json.loads(line)
        os.chdir(folder)
        staging._sweep_once.cache_clear()  # as in a new process
        Watch.changes, Watch.requests, start = 0, 0, time.monotonic()
        result = in_a_fork(globals()[fault], arguments, *details) if fault else bt(arguments)
        result |= {"changes": Watch.changes, "requests": Watch.requests, "seconds": time.monotonic() - start}
        print(json.dumps(result), file=answers, flush=True)


if __name__ == "__main__":
    serve()

"""Hidden neighbours that take a path's place in one step, and the clearing of those that a kill left.

A writer holds a lock on its neighbour, which the system drops with the process. So an unlocked one is litter.
"""

import os
import re
import shutil
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from toolkit.base.errors import ToolkitError

_NAME = re.compile(r"\.[0-9a-f]{32}\.partial")
_FROM_WORKING_FOLDER, _EXCHANGE = -100, 2  # Linux's AT_FDCWD and RENAME_EXCHANGE


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Yields a file to write, which then replaces `path` whole. Its own name ends in .partial."""
    with _staged(path, Path.touch) as staging:
        yield staging
        with staging.open("ab") as file:
            os.fsync(file.fileno())
        staging.replace(path)


@contextmanager
def new_folder(path: Path, replace: bool = False) -> Iterator[Path]:
    """Yields a folder to fill, which appears at `path` whole. Without `replace`, `path` must be vacant."""
    with _staged(path, Path.mkdir) as staging:
        yield staging
        if replace and path.is_dir():
            _exchange(staging, path)
        else:
            _sweep(path)
            staging.replace(path)


def is_vacant(folder: Path) -> bool:
    """Whether a folder is absent, or empty but for unfinished writes."""
    return not folder.exists() or (folder.is_dir() and all(_NAME.fullmatch(p.name) for p in folder.iterdir()))


@contextmanager
def _staged(path: Path, create: Callable[[Path], None]) -> Iterator[Path]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _sweep_once(path.parent.absolute())
        with ExitStack() as stack:
            while True:
                create(staging := _neighbour(path))
                with suppress(OSError):  # where files cannot be locked, nothing is swept either
                    _lock(staging, stack, wait=True)
                if staging.exists():  # else another process swept it before the lock held
                    break
            stack.callback(_remove, staging)
            yield staging
    except OSError as error:
        raise ToolkitError(
            f"{path} cannot be written ({error.strerror or error}): free some space or choose another place."
        ) from error


def _neighbour(path: Path) -> Path:
    return path.parent / f".{uuid.uuid4().hex}.partial"


def _lock(path: Path, until: ExitStack, wait: bool) -> None:
    if sys.platform == "win32":
        raise OSError("Windows has no such locks")
    import fcntl

    descriptor = os.open(path, os.O_RDONLY)
    until.callback(os.close, descriptor)
    fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))


def _sweep(folder: Path) -> None:
    with suppress(OSError):
        for name in filter(_NAME.fullmatch, os.listdir(folder)):  # noqa: PTH208
            with suppress(OSError), ExitStack() as stack:
                _lock(folder / name, stack, wait=False)
                _remove(folder / name)


_sweep_once = lru_cache(maxsize=256)(_sweep)  # or filling a folder would take quadratic time


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _exchange(staging: Path, path: Path) -> None:
    """Swaps two folders: in one step on Linux's own file systems, and elsewhere by renaming."""
    import ctypes

    swap = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    here = _FROM_WORKING_FOLDER
    if swap and swap(here, os.fsencode(staging), here, os.fsencode(path), _EXCHANGE) == 0:
        return
    earlier = path.rename(_neighbour(path))
    try:
        staging.rename(path)
    except OSError:
        earlier.rename(path)
        raise
    _remove(earlier)

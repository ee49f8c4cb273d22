"""Runs each contestant in a fresh process, and measures its time and peak memory."""

import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from toolkit.base.errors import ToolkitError

# Each is a module of this package with `comparisons() -> list[Comparison]`.
FEATURES = (
    "dataset",
    "camera",
    "disparity",
    "joint",
    "locate",
    "pipeline",
    "stream",
    "wood",
    "convert",
    "simulate",
    "commands",
    "api",
)
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)
_ENOUGH_S = 10.0  # no further repeat starts after this much timed work

Setup = Callable[[Path], Callable[[], object]]


class Compiled(Exception):
    """Raised by work whose time went into compiling. It is set up and timed once more."""


@dataclass(frozen=True)
class Comparison:
    """One job on one input, done by us and by our peers.

    Each setup gets the scratch folder, loads what it needs untimed, and returns the work to time.
    One that raises ToolkitError or ImportError is reported as skipped.

    Attributes:
        job: what is done, such as "disparity map".
        size: the input, such as "1920x1080".
        prepare: writes the inputs into the scratch folder, in a process of its own. A feature's
            comparisons share that folder, and an equal function runs once.
        large: left out by `bt bench --quick`.
        warm_up: run once before timing.
        command: the work starts a process. It is timed once, on as many threads as it likes.
    """

    job: str
    size: str
    ours: Mapping[str, Setup]
    peers: Mapping[str, Setup]
    prepare: Callable[[Path], object] | None = None
    large: bool = False
    warm_up: bool = True
    command: bool = False

    @property
    def title(self) -> str:
        return f"{self.job}, {self.size}"


def left_out(job: str, reason: str) -> Comparison:
    """A job that is listed with the reason why it is not timed."""

    def refuse(scratch: Path) -> Callable[[], object]:
        raise ToolkitError(reason)

    return Comparison(job, "none", {"not timed": refuse}, {})


@dataclass(frozen=True)
class Timing:
    """Median times of one contestant. `speed_up` is the fastest peer's CPU time over ours."""

    job: str
    size: str
    name: str
    peer: bool
    cpu_s: float | None = None
    wall_s: float | None = None
    peak_mb: float | None = None
    repeats: int = 0
    speed_up: float | None = None
    skipped: str | None = None


def run_module(module: str, repeats: int = 5, quick: bool = False, only: str = "") -> Iterator[list[Timing]]:
    """The timings of each of a module's comparisons whose job or size holds `only`, peers first."""
    comparisons = _comparisons(module)
    failures: dict[object, dict[str, Any]] = {}
    with tempfile.TemporaryDirectory(prefix="bt-bench-") as scratch:
        for index, comparison in enumerate(comparisons):
            if (quick and comparison.large) or only.lower() not in comparison.title.lower():
                continue
            place = (module, index, Path(scratch))
            if comparison.prepare not in failures:
                failures[comparison.prepare] = _apart(_prepare, *place) if comparison.prepare else {}
            failure = failures[comparison.prepare]
            yield with_speed_ups(
                [
                    Timing(
                        comparison.job,
                        comparison.size,
                        name,
                        name in comparison.peers,
                        **(
                            failure
                            or _apart(_measure, *place, name, repeats, one_thread=not comparison.command)
                        ),
                    )
                    for name in (*comparison.peers, *comparison.ours)
                ]
            )


def with_speed_ups(timings: list[Timing]) -> list[Timing]:
    fastest = min((t.cpu_s for t in timings if t.peer and t.cpu_s), default=None)
    return [
        replace(t, speed_up=fastest / t.cpu_s) if fastest and t.cpu_s and not t.peer else t for t in timings
    ]


def module_of(feature: str) -> str:
    if feature not in FEATURES:
        raise ToolkitError(f"There is no benchmark '{feature}'. Choose from: {', '.join(FEATURES)}.")
    return f"{__package__}.{feature}"


def _comparisons(module: str) -> list[Comparison]:
    return import_module(module).comparisons()


def _apart(
    function: Callable[..., dict[str, Any]], *arguments: object, one_thread: bool = True, again: bool = True
) -> dict[str, Any]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start_worker, (one_thread,)) as pool:
        try:
            return pool.submit(function, *arguments).result()
        except Compiled:
            if again:
                return _apart(function, *arguments, one_thread=one_thread, again=False)
            return {
                "skipped": "it compiles at every start: set NUMBA_CACHE_DIR to a folder that can be written"
            }
        except (ToolkitError, ImportError) as error:
            return {"skipped": str(error)}
        except BrokenProcessPool:
            return {"skipped": "its process was killed, most likely for lack of memory"}


def _start_worker(one_thread: bool) -> None:
    """Nothing on standard output. On one thread, waiting threads add no CPU time."""
    if one_thread:
        os.environ.update(dict.fromkeys(_THREAD_VARIABLES, "1"))
    os.dup2(2, 1)


def _prepare(module: str, index: int, scratch: Path) -> dict[str, Any]:
    if prepare := _comparisons(module)[index].prepare:
        prepare(scratch)
    return {}


def _measure(module: str, index: int, scratch: Path, name: str, repeats: int) -> dict[str, Any]:
    comparison = _comparisons(module)[index]
    work = {**comparison.peers, **comparison.ours}[name](scratch)
    if comparison.command:
        repeats = 1
    elif comparison.warm_up:
        work()
    cpu_s: list[float] = []
    wall_s: list[float] = []
    while len(wall_s) < repeats and sum(wall_s) < _ENOUGH_S:
        cpu_start, wall_start = _cpu_s(), time.perf_counter()
        work()
        cpu_s.append(_cpu_s() - cpu_start)
        wall_s.append(time.perf_counter() - wall_start)
    return {
        "cpu_s": statistics.median(cpu_s),
        "wall_s": statistics.median(wall_s),
        "peak_mb": _peak_mb(),
        "repeats": len(cpu_s),
    }


def _cpu_s() -> float:
    """CPU time of this process and of the children that it has waited for."""
    spent = os.times()
    return time.process_time() + spent.children_user + spent.children_system


def _peak_mb() -> float:
    """The most resident memory that this process, or a child of it, has held, imports included."""
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset / 1e6
    import resource

    own, children = (
        resource.getrusage(w).ru_maxrss for w in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    if sys.platform == "linux":  # where ru_maxrss starts at the peak of the parent process
        own = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return max(own, children) * (1 if sys.platform == "darwin" else 1024) / 1e6

"""The one way that hot loops are compiled."""

import gc
import threading
from collections.abc import Callable
from typing import TypeVar, cast

import numba
from numba.core import event

from toolkit.base.console import note

Function = TypeVar("Function", bound=Callable[..., object])

# Not "nnan" or "ninf": NaN and infinity mean "unknown" here. Not "arcp" or "afn": with their estimates a
# loop's vector form rounds unlike its scalar form, and where arrays lie in memory decides which one runs.
_FAST_MATH = {"nsz", "contract", "reassoc"}


class _Announcer(event.Listener):  # type: ignore[misc]
    """Explains the silence, once, when a kernel is not in the cache."""

    told = False

    def on_start(self, compilation: event.Event) -> None:
        if not self.told and compilation.data["dispatcher"].py_func.__module__.startswith("toolkit."):
            self.told = True
            note("Compiling for this computer, which can take a minute. Later runs start at once.")

    def on_end(self, compilation: event.Event) -> None:
        """The end needs no word."""


class _CollectorPause(event.Listener):  # type: ignore[misc]
    """Loading and compiling make many lasting objects, which the collector would search again and again."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._was_enabled: list[bool] = []

    def on_start(self, _: event.Event) -> None:
        with self._lock:
            self._was_enabled.append(gc.isenabled())
            gc.disable()

    def on_end(self, _: event.Event) -> None:
        with self._lock:
            if self._was_enabled and self._was_enabled.pop():
                gc.enable()


event.register("numba:compile", _Announcer())
event.register("numba:compiler_lock", _CollectorPause())


def kernel(function: Function) -> Function:
    """Compile at the first call, cache on disk, and release the interpreter lock while running."""
    compiler = numba.njit(
        cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy", no_cfunc_wrapper=True
    )
    return cast(Function, compiler(function))

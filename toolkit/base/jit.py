"""The one way that hot loops are compiled."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba
from numba.core import event

from toolkit.base.console import note

Function = TypeVar("Function", bound=Callable[..., object])

# Every fast-math liberty except assuming away NaN and infinity, which mean "unknown" here.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}


class _Announcer(event.Listener):  # type: ignore[misc]
    """Explains the silence, once, when a kernel is not in the cache."""

    told = False

    def on_start(self, compilation: event.Event) -> None:
        if not self.told and compilation.data["dispatcher"].py_func.__module__.startswith("toolkit."):
            self.told = True
            note("Compiling for this computer, which can take a minute. Later runs start at once.")

    def on_end(self, compilation: event.Event) -> None:
        """The end needs no word."""


event.register("numba:compile", _Announcer())


def kernel(function: Function) -> Function:
    """Compile at the first call, cache on disk, and release the interpreter lock while running."""
    return cast(
        Function, numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    )

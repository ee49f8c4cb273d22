"""The annotation for arrays, whose shape and type stand in docstrings, and small sums over values."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Item = TypeVar("Item")


def spread(items: Sequence[Item], most: int | None) -> list[Item]:
    """At most so many, evenly spaced; all for None."""
    count = len(items) if most is None else min(most, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def median(values: Iterable[float | None]) -> float | None:
    """Of the known values; None if there is none."""
    known = [value for value in values if value is not None]
    return float(np.median(known)) if known else None


def middle(values: Array) -> float:
    """The upper median, at a tenth of NumPy's overhead on short arrays."""
    ranked = values.copy()
    ranked.sort()
    return float(ranked[len(ranked) // 2])

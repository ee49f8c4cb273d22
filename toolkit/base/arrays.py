"""The annotation for arrays, whose shape and type stand in docstrings."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

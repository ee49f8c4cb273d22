"""The positioning methods by name, and the settings of those that fuse a dense map."""

import math
from dataclasses import dataclass
from typing import Literal

from toolkit.base.errors import ToolkitError

METHODS = ("trace", "centroid", "polygon")
MAX_NEIGHBOURS = 440

Sampling = Literal["centroid", "polygon"]


@dataclass(frozen=True)
class FusionSettings:
    """The paper's section 3.5.

    Attributes:
        sampling: around the centroids of boundary triples, or at every pixel of the outline.
        spacing_px: the distance between boundary points; 0 takes the outline's own vertices.
        neighbours: m, the pixels sampled around each centroid.
        mad_k: k, how many MADs from the median a sample may lie; infinity keeps all.
    """

    sampling: Sampling = "centroid"
    spacing_px: float = 12.0
    neighbours: int = 8
    mad_k: float = 3.0

    def __post_init__(self) -> None:
        if not (self.spacing_px == 0 or 1 <= self.spacing_px < math.inf):
            raise ToolkitError(f"The spacing must be at least 1 px, or 0, not {self.spacing_px}.")
        if not 0 <= self.neighbours <= MAX_NEIGHBOURS:
            raise ToolkitError(f"The neighbours (m) must be 0 to {MAX_NEIGHBOURS}, not {self.neighbours}.")
        if not self.mad_k >= 1:
            raise ToolkitError(f"The MAD threshold (k) must be at least 1, not {self.mad_k}.")

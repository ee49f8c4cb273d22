"""What is known of one branch: its position, or the reason that there is none."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from toolkit.positioning.trace.tube import Tube

Points = NDArray[np.float64]


class Status(StrEnum):
    """Whether a branch was measured, and if not, why."""

    OK = "ok"
    EMPTY_OUTLINE = "empty_outline"
    OFF_IMAGE = "off_image"
    TOO_SMALL = "too_small"
    TOO_WIDE = "too_wide"
    NO_DISPARITY = "no_disparity"
    NO_TEXTURE = "no_texture"
    NO_MATCH = "no_match"
    AMBIGUOUS = "ambiguous"
    IMPRECISE = "imprecise"
    HIDDEN = "hidden_in_right_view"
    OUT_OF_RANGE = "out_of_range"
    LOST = "lost"


REASONS = {
    Status.EMPTY_OUTLINE: "the outline encloses no pixel",
    Status.OFF_IMAGE: "the outline lies outside the image",
    Status.TOO_SMALL: "too little of the branch is in view to measure",
    Status.TOO_WIDE: "the outline is over a metre wide, which no branch is",
    Status.NO_DISPARITY: "the matcher gave too few disparities on the branch",
    Status.NO_TEXTURE: "the branch shows nothing that could be matched",
    Status.NO_MATCH: "nothing in the right view looks like the branch",
    Status.AMBIGUOUS: "more than one distance fits",
    Status.IMPRECISE: "the distance is too uncertain to act on",
    Status.HIDDEN: "the right camera does not see the branch",
    Status.OUT_OF_RANGE: "the branch lies outside the search range",
    Status.LOST: "the branch was in the last frame, and is not found in this one",
}


@dataclass(frozen=True, eq=False)
class Cut:
    """Where to cut: a point (3,) on the axis, and the unit direction (3,) towards the tip."""

    point_m: Points
    direction: Points
    diameter_mm: float
    sigma_m: float

    def to_json(self) -> dict[str, Any]:
        """The cut as `bt locate --json` prints it."""
        return {
            "point_m": _rounded(self.point_m, 5),
            "direction": _rounded(self.direction, 5),
            "diameter_mm": _rounded(self.diameter_mm, 2),
            "sigma_m": _rounded(self.sigma_m, 5),
        }


@dataclass(frozen=True, eq=False)
class Branch:
    """One branch, in the rectified left camera. What a method cannot give is None.

    Attributes:
        status: `ok`, or the reason that there is no distance.
        distance_m: mean depth (z) of the visible bark along the centre line.
        sigma_m: standard deviation of `distance_m`, calibration error left out.
        diameter_mm: median diameter.
        axis_m: (N, 3), through the middle of the wood, root first.
        outline_px: rings of (n, 2), in the pixels of the image as given.
        cut: None unless the branch's junction is in view.
        radius_m: (N,), at each point of `axis_m`.
        forks_m: further axes (n, 3) of the same outline, each starting at its fork.
        id: the same in every frame of a stream; None for a single pair.
        tube: the tracer's main limb, always in the camera's frame, which a tracker goes on from.
    """

    status: Status
    distance_m: float | None = None
    sigma_m: float | None = None
    diameter_mm: float | None = None
    axis_m: Points | None = None
    outline_px: tuple[Points, ...] = ()
    cut: Cut | None = None
    radius_m: Points | None = None
    forks_m: tuple[Points, ...] = ()
    id: int | None = None
    tube: Tube | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.ok != (self.distance_m is not None):
            raise ValueError(f"status {self.status} with distance {self.distance_m}")
        if self.distance_m is not None and not 0 < self.distance_m < math.inf:
            raise ValueError(f"distance {self.distance_m} is not a positive number")

    @property
    def ok(self) -> bool:
        """Whether the branch was measured."""
        return self.status == Status.OK

    def transformed(self, matrix: Points) -> Branch:
        """The branch with its points moved by a rigid (4, 4) transform.

        `distance_m` stays the depth in front of the camera.
        """
        rotation, shift = matrix[:3, :3], matrix[:3, 3]
        cut = self.cut and replace(
            self.cut,
            point_m=rotation @ self.cut.point_m + shift,
            direction=rotation @ self.cut.direction,
        )
        return replace(
            self,
            axis_m=None if self.axis_m is None else self.axis_m @ rotation.T + shift,
            forks_m=tuple(fork @ rotation.T + shift for fork in self.forks_m),
            cut=cut,
        )

    def to_json(self) -> dict[str, Any]:
        """The branch as `bt locate --json` prints it."""
        return ({} if self.id is None else {"id": self.id}) | {
            "status": str(self.status),
            "distance_m": _rounded(self.distance_m, 5),
            "sigma_m": _rounded(self.sigma_m, 5),
            "diameter_mm": _rounded(self.diameter_mm, 2),
            "axis_m": _rounded(self.axis_m, 5),
            "outline_px": [_rounded(ring, 3) for ring in self.outline_px],
            "cut": self.cut and self.cut.to_json(),
        }


def _rounded(value: float | Points | None, digits: int) -> Any:
    return None if value is None else np.round(np.asarray(value, np.float64), digits).tolist()

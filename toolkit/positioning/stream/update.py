"""What a stream gives for one frame."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from toolkit.base.arrays import Array
from toolkit.camera.rig import StereoRig
from toolkit.positioning.branch import Branch


@dataclass(frozen=True, eq=False)
class Update:
    """One frame's branches. Every distance in it was measured in this frame.

    Attributes:
        frame: the frame's number in the source, from 0.
        time_s: when it was captured: Unix time, or seconds into a recording that has no clock.
        latency_ms: from capture to this result; for a recording, from when the frame's turn came.
        dropped: frames of a live source that were passed over since the last update.
        problem: why this frame cannot be used, or None.
        branches: by id. One that has gone is listed once more, as lost.
        left, right, rig: the views as the source gave them, and their calibration.
        to_tool: the transform that the branches' points went through, if any.
    """

    frame: int
    time_s: float
    latency_ms: float
    dropped: int
    problem: str | None
    branches: list[Branch]
    left: Array = field(repr=False)
    right: Array = field(repr=False)
    rig: StereoRig = field(repr=False)
    to_tool: Array | None = field(default=None, repr=False)

    @property
    def in_camera_frame(self) -> list[Branch]:
        """The branches as they were before `to_tool`."""
        if self.to_tool is None:
            return self.branches
        return [branch.transformed(np.linalg.inv(self.to_tool)) for branch in self.branches]

    def to_json(self) -> dict[str, Any]:
        """The line that `bt stream` prints."""
        return {
            "frame": self.frame,
            "time_s": round(self.time_s, 6),
            "latency_ms": round(self.latency_ms, 1),
            "dropped": self.dropped,
            "problem": self.problem,
            "branches": [branch.to_json() for branch in self.branches],
        }

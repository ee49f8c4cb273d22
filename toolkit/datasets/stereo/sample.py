"""One rectified pair with whatever is known about it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from toolkit.annotations.outline import CLASSES, Outline
from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.camera.rectify import rectify_view
from toolkit.camera.rig import StereoRig
from toolkit.datasets.records import Reference

if TYPE_CHECKING:
    from toolkit.datasets.simulator.shot import Shot


@dataclass(frozen=True, eq=False)
class StereoSample:
    """Rectified views, (H, W, 3) RGB uint8, and (H, W) maps of the left one. None is "not known".

    disparity_px: float32, NaN where unknown.
    occluded: bool, where the right view does not show the pixel.
    foreground: bool, KITTI's moving objects, or all outlined wood.
    rig: keeps its lenses, as in a `StereoPair`.
    classes: uint8; 0 is background, 1 branch and 2 trunk.
    instances: uint16; 1 + the index into `outlines`, or 0.
    outlines: in the pixels of the left image as it was given.
    references: one for each branch outline, in order.
    """

    name: str
    left: Array
    right: Array
    disparity_px: Array | None = None
    occluded: Array | None = None
    foreground: Array | None = None
    branch_mask: Array | None = None
    rig: StereoRig | None = None
    classes: Array | None = None
    instances: Array | None = None
    outlines: Sequence[Outline] = ()
    references: Sequence[Reference | None] = ()

    def __post_init__(self) -> None:
        for part in ("right", "disparity_px", "occluded", "foreground", "branch_mask"):
            values = getattr(self, part)
            if values is not None and values.shape[:2] != self.left.shape[:2]:
                raise ToolkitError(
                    "{}: the left view is {}x{} but '{}' is {}x{}. Give files of one size.".format(
                        self.name, *self.size_wh, part, *values.shape[1::-1]
                    )
                )

    @property
    def size_wh(self) -> tuple[int, int]:
        return self.left.shape[1], self.left.shape[0]

    def labelled(
        self, outlines: Sequence[Outline] | None, references: Sequence[Reference | None] = ()
    ) -> StereoSample:
        """The sample with these outlines of its left view, and the masks that follow from them."""
        if outlines is None:
            return self
        instances = np.zeros(self.left.shape[:2], np.uint16)
        for number, outline in enumerate(outlines, 1):
            if not outline.crowd:
                window, (left, top) = outline.window_mask(self.size_wh)
                if self.rig is not None and self.rig.is_raw:
                    solid = outline.mask(self.size_wh).view(np.uint8) * np.uint8(255)
                    window, left, top = rectify_view(solid, self.rig, "left") > 127, 0, 0
                instances[top : top + window.shape[0], left : left + window.shape[1]][window] = number
        classes = np.array([0, *(1 + CLASSES.index(o.label) for o in outlines)], np.uint8)[instances]
        return replace(
            self,
            foreground=classes > 0,
            branch_mask=classes == 1,
            classes=classes,
            instances=instances,
            outlines=outlines,
            references=references,
        )

    @classmethod
    def from_shot(cls, name: str, shot: Shot) -> StereoSample:
        """A simulated shot with both views."""
        assert shot.right is not None and shot.occlusion is not None
        sample = cls(name, shot.left, shot.right, shot.disparity_px, shot.occlusion > 0, rig=shot.rig)
        return sample.labelled(shot.outlines["left"], shot.references)

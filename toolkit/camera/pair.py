"""The stereo pair: from one or two images as given to two checked, rectified views."""

from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.base.images import read_image
from toolkit.base.threads import in_threads
from toolkit.camera.rectify import rectify_view
from toolkit.camera.rig import StereoRig
from toolkit.camera.rows import RowOffset

_AROUND_PX = np.mgrid[-2:3:2, -2:3:2].reshape(2, -1).T + 0.5


@dataclass(frozen=True, eq=False)
class StereoPair:
    """Rectified views, (H, W, 3) RGB uint8, and the misalignment that remains between them.

    `rig` keeps its lenses, so that outlines can move between these views and those given.
    `gain` (3,) takes the left view's red, green and blue to the right's.
    """

    left: Array
    right: Array
    rig: StereoRig
    rows: RowOffset = field(default_factory=RowOffset)
    gain: Array = field(default_factory=lambda: np.ones(3))

    def __post_init__(self) -> None:
        shape = (*self.rig.size_wh[::-1], 3)
        for view in (self.left, self.right):
            if view.shape != shape or view.dtype != np.uint8:
                raise ToolkitError(f"This rig's views are {shape} uint8, not {view.shape} {view.dtype}.")


def split_frame(frame: Array, name: str = "The frame") -> tuple[Array, Array]:
    """Copies of the left and right halves of a side-by-side frame."""
    height, width = frame.shape[:2]
    if width % 2:
        raise ToolkitError(
            f"{name} is {width}x{height}, which is not two views side by side: give the right image too."
        )
    return frame[:, : width // 2].copy(), frame[:, width // 2 :].copy()


def read_views(left: Path | str, right: Path | str | None = None) -> tuple[Array, Array]:
    """Two RGB views as given, from two files or from one that holds them side by side."""
    if right is None:
        return split_frame(read_image(left), str(left))
    first, second = (view for _, view in in_threads(read_image, (left, right)))
    _same_size(first, second, str(left), str(right))
    return first, second


def rectify_pair(left: Array, right: Array, rig: StereoRig) -> StereoPair:
    """The views as given, rectified if the rig is raw, without the alignment check."""
    left, right = as_rgb(left, "left"), as_rgb(right, "right")
    _same_size(left, right, "the left", "the right")
    rig = rig.for_size((left.shape[1], left.shape[0]))
    return StereoPair(rectify_view(left, rig, "left"), rectify_view(right, rig, "right"), rig)


def prepare_pair(left: Array, right: Array, rig: StereoRig) -> StereoPair:
    """The views as given, rectified if the rig is raw, and refused unless their rows then line up."""
    given = as_rgb(left, "left"), as_rgb(right, "right")
    return check_pair(rectify_pair(*given, rig), *given)


def check_pair(pair: StereoPair, left: Array, right: Array) -> StereoPair:
    """A pair that was rectified from these views, with its row offset and gain. Refused if misaligned."""
    from toolkit.camera.alignment import check_alignment

    given = as_rgb(left, "left"), as_rgb(right, "right")
    rows, matches = check_alignment(given, (pair.left, pair.right), pair.rig)
    return StereoPair(pair.left, pair.right, pair.rig, rows, _gain(pair, matches.left_px, matches.right_px))


def _gain(pair: StereoPair, left_px: Array, right_px: Array) -> Array:
    """The median ratio of the views' colours around matched points."""
    if not len(left_px):
        return np.ones(3)
    sums = []
    for view, points_px in (pair.left, left_px), (pair.right, right_px):
        around = np.minimum(np.abs(points_px[:, None] + _AROUND_PX), np.subtract(pair.rig.size_wh, 1)).astype(
            int
        )
        sums.append(np.einsum("ijk->ik", view[around[..., 1], around[..., 0]], dtype=float) + len(_AROUND_PX))
    return np.sort(sums[1] / sums[0], axis=0)[len(left_px) // 2]


def as_rgb(image: Array, view: str) -> Array:
    """An RGB or grey uint8 view as contiguous RGB."""
    array = np.asarray(image)
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (3,)) or not array.size:
        raise ToolkitError(
            f"The {view} view must be a uint8 array, (H, W, 3) RGB or (H, W) grey, "
            f"not {array.shape} {array.dtype}."
        )
    return np.ascontiguousarray(array) if array.ndim == 3 else cv2.cvtColor(array, cv2.COLOR_GRAY2RGB)


def _same_size(left: Array, right: Array, left_name: str, right_name: str) -> None:
    if left.shape != right.shape:
        raise ToolkitError(
            f"The views differ in size: {left_name} is {left.shape[1]}x{left.shape[0]} and {right_name} is "
            f"{right.shape[1]}x{right.shape[0]}. Give both images of one shot, as the camera took them."
        )

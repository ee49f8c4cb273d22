"""How the camera moved between two frames, from sparse stereo matches that are followed by optical flow."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from toolkit.base.arrays import Array, middle
from toolkit.base.jit import kernel
from toolkit.camera.probe import probe
from toolkit.positioning.trace.samples import GreyedPair

FLOW_WIDTH_PX = 480
FEWEST_POINTS = 8
NOISE_PX, INLIER_PX = 0.4, 2.0
TURN_SIGMA, SHIFT_SIGMA_M = 0.05, 0.006  # how far a step may differ from the one before


@dataclass(frozen=True, eq=False)
class Motion:
    """Takes still points from the last frame's camera to this one's. A guess unless `measured`."""

    rotation: Array = field(default_factory=lambda: np.eye(3))
    shift_m: Array = field(default_factory=lambda: np.zeros(3))
    measured: bool = False

    def moved(self, points_m: Array) -> Array:
        return points_m @ self.rotation.T + self.shift_m


class Odometer:
    """Give it every pair in turn."""

    def __init__(self) -> None:
        self.brightness = 1.0
        self._grey = np.empty((0, 0), np.uint8)
        self._landmarks = np.empty((0, 3))  # x and y in pixels, and one over the depth
        self._last = Motion()

    def step(self, pair: GreyedPair) -> Motion:
        """The motion since the last pair."""
        rig = pair.rig
        shrink = max(min(rig.size_wh[0] // FLOW_WIDTH_PX, rig.size_wh[1]), 1)
        grey = cv2.resize(pair.greys[0], None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
        brightness = cv2.mean(grey)[0] + 1
        motion = Motion(shift_m=0.8 * self._last.shift_m)
        if len(self._landmarks) >= FEWEST_POINTS and grey.shape == self._grey.shape:
            before = cv2.convertScaleAbs(self._grey, alpha=brightness / self.brightness)
            start = ((self._landmarks[:, :2] + 0.5) / shrink - 0.5).astype(np.float32)
            end, found, _ = cv2.calcOpticalFlowPyrLK(before, grey, start, None, winSize=(9, 9), maxLevel=3)
            found = found.ravel() > 0
            rays = rig.unproject(self._landmarks[found, :2], 1.0)
            seen = rig.unproject((end[found] + 0.5) * shrink - 0.5, 1.0)
            fitted = _fitted(rays, self._landmarks[found, 2], seen, self._last.shift_m, rig.fx_px)
            motion = fitted or motion
        matches = probe(pair.left, pair.right)
        nearness = np.maximum(matches.disparity_px + rig.doffs_px, 0) / (rig.fx_px * rig.baseline_m)
        self._landmarks = np.column_stack([matches.left_px, nearness])
        self._grey, self.brightness, self._last = grey, brightness, motion
        return motion


def _fitted(rays: Array, nearness: Array, seen: Array, expected_m: Array, focal_px: float) -> Motion | None:
    """Robust Gauss-Newton. None unless a fair share of the points agree, as swaying foliage will not."""
    if len(rays) < FEWEST_POINTS:
        return None
    prior = np.diag(np.repeat([TURN_SIGMA, SHIFT_SIGMA_M], 3) ** -2.0)
    rotation, shift_m, scale_px = np.eye(3), expected_m.copy(), 100.0
    for _ in range(7):
        points = rays @ rotation.T + nearness[:, None] * shift_m
        matrix, pull, off_px = _equations(points, nearness, seen, focal_px, scale_px)
        pull[3:] -= (shift_m - expected_m) / SHIFT_SIGMA_M**2
        step = np.linalg.solve(matrix + prior, pull)
        rotation, shift_m = cv2.Rodrigues(step[:3])[0] @ rotation, shift_m + step[3:]
        scale_px = max(min(0.4 * scale_px, middle(off_px)), NOISE_PX)
    agree = np.count_nonzero(off_px < INLIER_PX) >= max(FEWEST_POINTS, 0.2 * len(rays))
    return Motion(rotation, shift_m, measured=True) if agree else None


@kernel
def _equations(
    points: Array, nearness: Array, seen: Array, focal_px: float, scale_px: float
) -> tuple[Array, Array, Array]:
    """The normal equations of a small turn and shift, and how far each point is from where it was seen."""
    matrix, pull, off_px = np.zeros((6, 6)), np.zeros(6), np.empty(len(points))
    for i in range(len(points)):
        x, y, near = points[i, 0] / points[i, 2], points[i, 1] / points[i, 2], nearness[i] / points[i, 2]
        across, down = (
            (-x * y, 1 + x * x, -y, near, 0.0, -x * near),
            (-1 - y * y, x * y, x, 0.0, near, -y * near),
        )
        miss_x, miss_y = seen[i, 0] - x, seen[i, 1] - y
        off_px[i] = focal_px * np.hypot(miss_x, miss_y)
        weight = (focal_px / scale_px / (1 + (off_px[i] / (2 * scale_px)) ** 2)) ** 2
        for a in range(6):
            pull[a] += weight * (across[a] * miss_x + down[a] * miss_y)
            for b in range(6):
                matrix[a, b] += weight * (across[a] * across[b] + down[a] * down[b])
    return matrix, pull, off_px

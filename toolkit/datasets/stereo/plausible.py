"""Holds true disparity against the images: a wrong scale or sign does not carry one view onto the other."""

from collections.abc import Sequence

import cv2
import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.datasets.stereo.sample import StereoSample

MISFIT = (
    "the true disparity has an implausible scale or sign, since the views do not match along it. Check that "
    "it is the left view's, in pixels and not depth, and that the views are rectified and not swapped."
)
_POINTS = 400
_MIN_POINTS = 30
_REACH_PX = 3
_STEPS = np.array([2, 3, 4, 8, 16, 32, 64, 100, 128, 255, 256, 1000])
_FACTORS = np.concatenate([_STEPS, 1 / _STEPS, 1.04 ** np.r_[-17:-1, 2:18], [4 / 3, 3 / 4]])
_FACTORS = np.concatenate([[1, -1], _FACTORS, -_STEPS, -1 / _STEPS])
_MIN_LEAD = 0.2  # of mean correlation, by which another factor must win
_MIN_CORRELATION = 0.25
_CLEAR_CORRELATION = 0.5
_MIN_TEXTURE = 4.0  # grey levels between a pixel's two neighbours


def check_disparity(sample: StereoSample) -> bool | None:
    """Raises where another scale or sign fits the views clearly better than the sample's own map.

    Otherwise says whether the map fits, or None where there is too little truth or texture to tell.
    """
    scores = None if sample.disparity_px is None else _correlations(sample, sample.disparity_px)
    if scores is None:
        return None
    best = int(scores.argmax())
    factor, found, given = _FACTORS[best], scores[best], scores[0]
    if found < max(given + _MIN_LEAD, _CLEAR_CORRELATION):
        return bool(given >= _MIN_CORRELATION)
    if factor < 0:
        fault = "sign" if factor == -1 else "sign and scale"
        fix = "Disparity is x_left - x_right: negate the maps, or check that the views are not swapped."
    else:
        fault, fix = "scale", "Check --disparity-scale, and scale the maps' values if you resized them."
    raise ToolkitError(
        f"{sample.name}: the true disparity has an implausible {fault}. The views correlate by "
        f"{given:.2f} as it is, and by {found:.2f} at {factor:.3g} times it. {fix}"
    )


def check_some(samples: Sequence[StereoSample], count: int = 8) -> None:
    """`check_disparity` on a few samples spread over a set. Also raises where most fit at no scale."""
    verdicts = {}
    for index in np.unique(np.linspace(0, len(samples) - 1, min(count, len(samples))).astype(int)):
        sample = samples[int(index)]
        verdicts[sample.name] = check_disparity(sample)
    misfits = [name for name, fits in verdicts.items() if fits is False]
    if len(misfits) > list(verdicts.values()).count(True):
        raise ToolkitError(f"{', '.join(misfits[:3])}: {MISFIT}")


def _correlations(sample: StereoSample, disparity_px: Array) -> Array | None:
    """For each factor, the mean ZNCC of textured left patches with where it puts them on the right."""
    left, right = (cv2.cvtColor(view, cv2.COLOR_RGB2GRAY) for view in (sample.left, sample.right))
    left, right = (cv2.blur(view, (3, 3)) for view in (left, right))
    height, width = left.shape
    usable = np.isfinite(disparity_px) & (disparity_px != 0)  # 0 is the same at every scale
    if sample.occluded is not None:
        usable &= ~sample.occluded
    known = np.flatnonzero(usable)
    drawn = np.random.default_rng(0).choice(known, min(len(known), 8 * _POINTS), replace=False)
    y, x = np.divmod(drawn, width)
    inside = (np.minimum(x, y) >= _REACH_PX) & (x < width - _REACH_PX) & (y < height - _REACH_PX)
    y, x = y[inside], x[inside]
    texture = np.abs(left[y, x + 1].astype(int) - left[y, x - 1])
    chosen = np.flatnonzero(texture >= _MIN_TEXTURE)[:_POINTS]
    if len(chosen) < _MIN_POINTS:
        return None
    y, x = y[chosen], x[chosen]
    down, across = np.mgrid[-2:3:2, -_REACH_PX : _REACH_PX + 1].reshape(2, -1)

    def patches(view: Array, columns: Array) -> Array:
        values = view[y[:, None] + down, np.clip(columns[..., None] + across, 0, width - 1)].astype(
            np.float32
        )
        values -= values.mean(axis=-1, keepdims=True)
        return values / (np.linalg.norm(values, axis=-1, keepdims=True) + 1e-3)

    # A patch on a silhouette moves with the nearest thing in it.
    around_px = disparity_px[y[:, None] + down, x[:, None] + across]
    nearest = np.where(np.isfinite(around_px), np.abs(around_px), -1).argmax(axis=1)
    shift_px = around_px[np.arange(len(x)), nearest]
    moved = np.rint(np.clip(x - _FACTORS[:, None] * shift_px, -1, width)).astype(int)
    seen = (moved >= 0) & (moved < width)
    correlation = (patches(left, x) * patches(right, moved)).sum(axis=-1) * seen
    # In a narrow crop many points leave the right view. A factor that keeps only a few earns no score.
    return correlation.sum(axis=1) / np.maximum(seen.sum(axis=1), len(x) / 4)

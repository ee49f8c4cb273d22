"""Crops and augmentation that keep a pair a rectified pair, and its labels true.

There is no rotation and no mirroring: the first bends the rows, and the second turns the sign of disparity.
"""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from toolkit.base.arrays import Array
from toolkit.training.stereo.example import BRANCH_CLASS, NO_CLASS, Example

_OUTSIDE = {"disparity_px": np.nan, "classes": NO_CLASS, "confidence": 0}
_ON_BRANCH = 0.5
_OCTAVES = (-0.2, 0.4)
_STRETCH_OCTAVES = 0.15
_ROW_OFFSET_PX = 0.4


def random_crop(example: Example, size_wh: tuple[int, int], rng: Generator, augment: bool) -> Example:
    """A window with a label in it, and half the time a branch. `augment` scales it and may turn it over."""
    scale = np.ones(2)
    if augment:
        scale = 2 ** (rng.uniform(*_OCTAVES) + rng.uniform(-_STRETCH_OCTAVES, _STRETCH_OCTAVES, 2))
    point_px = _point(example, rng, rng.random() < _ON_BRANCH) * scale
    room = np.floor(example.size_wh * scale - size_wh).clip(0)
    corner = np.floor(point_px - rng.uniform(0.1, 0.9, 2) * size_wh).clip(0, room)
    # From the crop's pixels to the example's, with centres kept on centres.
    to_source = np.column_stack([np.diag(1 / scale), (corner + 0.5) / scale - 0.5])
    upside_down = augment and rng.random() < 0.1

    def warp(name: str, layer: Array) -> Array:
        is_view = layer.ndim == 3
        warped = cv2.warpAffine(
            layer,
            to_source,
            size_wh,
            flags=cv2.WARP_INVERSE_MAP | (cv2.INTER_LINEAR if is_view else cv2.INTER_NEAREST),
            borderMode=cv2.BORDER_REPLICATE if is_view else cv2.BORDER_CONSTANT,
            borderValue=_OUTSIDE.get(name, 0),
        )
        return warped[::-1].copy() if upside_down else warped

    return example.changed(warp, scale[0])


def shifted(example: Example, shift_px: int) -> Example:
    """With this much more disparity everywhere, so that a network must match and cannot guess by looks."""
    columns = np.arange(example.size_wh[0])
    steps = {"right": shift_px, "outer": -shift_px}

    def shift(name: str, layer: Array) -> Array:
        if name in steps:
            return layer.take(columns + steps[name], axis=1, mode="clip")
        return layer + shift_px if name == "disparity_px" else layer

    return example.changed(shift)


def fixed_window(example: Example, size_wh: tuple[int, int]) -> Example:
    """The same window every time, about a branch if there is one. A smaller pair stays whole."""
    room = np.subtract(example.size_wh, size_wh).clip(0)
    point_px = _point(example, np.random.default_rng(0), on_branch=True)
    left, top = (point_px - np.multiply(size_wh, (0.6, 0.5))).clip(0, room).astype(int)
    return example.changed(lambda _, layer: layer[top : top + size_wh[1], left : left + size_wh[0]].copy())


def disturbed(example: Example, rng: Generator) -> Example:
    """The views as a worse camera would give them: other colours, rows slightly apart, a patch hidden."""
    shared = rng.uniform(-1, 1, 6)
    left, right = (
        _recolour(view, shared + rng.uniform(-0.25, 0.25, 6)) for view in (example.left, example.right)
    )
    lift = np.array([[1, 0, 0], [0, 1, rng.uniform(-_ROW_OFFSET_PX, _ROW_OFFSET_PX)]])
    right = cv2.warpAffine(right, lift, example.size_wh, borderMode=cv2.BORDER_REPLICATE)
    if rng.random() < 0.3:
        x, y = rng.integers(example.size_wh)
        width, height = (rng.uniform(0.05, 0.2, 2) * example.size_wh).astype(int)
        right[y : y + height, x : x + width] = right.mean(axis=(0, 1))
    return replace(example, left=left, right=right)


def _recolour(view: Array, draws: Array) -> Array:
    """`draws`, each about -1 to 1, set the brightness, gamma, saturation and the three channels' gains."""
    gains = np.exp(0.3 * draws[0] + 0.08 * draws[3:])
    levels = 255 * gains * np.linspace(0, 1, 256)[:, None] ** np.exp(0.25 * draws[1])
    view = cv2.LUT(view, np.rint(levels).clip(0, 255).astype(np.uint8)[None])
    grey = cv2.cvtColor(cv2.cvtColor(view, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    return cv2.addWeighted(view, 1 + 0.4 * draws[2], grey, -0.4 * draws[2], 0)


def _point(example: Example, rng: Generator, on_branch: bool) -> Array:
    """A labelled pixel's x and y, or any pixel's where there are no labels."""
    width, height = example.size_wh
    if example.disparity_px is None:
        return rng.integers((width, height))
    wanted = np.isfinite(example.disparity_px)
    if on_branch and example.classes is not None:
        branches = wanted & (example.classes == BRANCH_CLASS)
        wanted = branches if branches.any() else wanted
    pixels = np.flatnonzero(wanted)
    y, x = divmod(rng.choice(pixels) if len(pixels) else 0, width)
    return np.array([x, y])

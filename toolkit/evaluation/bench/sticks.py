"""Pairs of any number of sticks, drawn in milliseconds, for where the count matters and the looks do not."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from toolkit.annotations.outline import Outline
from toolkit.base.arrays import Array
from toolkit.camera.rig import StereoRig
from toolkit.datasets.records import Reference

_WALL_M = 8.0
_DIAMETER_M = 0.012


@dataclass(frozen=True, eq=False)
class Sticks:
    left: Array
    right: Array
    outlines: dict[str, list[Outline]]
    references: list[Reference]
    disparity_px: Array


def draw_sticks(rig: StereoRig, count: int, seed: int = 0) -> Sticks:
    """One stick in each cell of a grid, 1 to 2 m away and at a whole disparity, before a mottled wall."""
    rng = np.random.default_rng(seed)
    width, height = rig.size_wh
    wall_px, margin_px = round(rig.disparity_px(_WALL_M)), math.ceil(rig.disparity_px(1.0))
    wall = _mottled(rng, (width + wall_px, height), (130, 140, 150), (14, 60))
    left, right = wall[:, :width].copy(), wall[:, wall_px:].copy()
    drawn = Sticks(left, right, {"left": [], "right": []}, [], np.full((height, width), wall_px, np.float32))
    rows = max(1, round(math.sqrt(count / 8)))
    columns = math.ceil(count / rows)
    cell_wh = (width - margin_px) // columns, height // rows
    for index in range(count):
        x, y = margin_px + index % columns * cell_wh[0], index // columns * cell_wh[1]
        shift_px = round(rig.disparity_px(rng.uniform(1.1, 2.0)))
        distance_m = rig.depth_m(shift_px)
        half_px = max(2.5, _DIAMETER_M / 2 * rig.fx_px / distance_m)
        top, bottom = rng.uniform((0.25, 0.05), (0.75, 0.1)), rng.uniform((0.25, 0.9), (0.75, 0.95))
        ring = np.array([top, top, bottom, bottom]) * cell_wh + np.outer((-1, 1, 1, -1), (half_px, 0))
        mask, bark = Outline((ring,)).mask(cell_wh), _mottled(rng, cell_wh, (95, 70, 50), (3, 24))
        for view, image, at_x in ("left", left, x), ("right", right, x - shift_px):
            image[y : y + cell_wh[1], at_x : at_x + cell_wh[0]][mask] = bark[mask]
            drawn.outlines[view].append(Outline((np.add(ring, (at_x, y)),)))
        drawn.disparity_px[y : y + cell_wh[1], x : x + cell_wh[0]][mask] = shift_px
        at_px = np.add(ring.mean(axis=0), (x, y)).tolist()
        drawn.references.append(Reference(at_px=at_px, distance_m=distance_m))
    return drawn


def _mottled(
    rng: np.random.Generator, size_wh: tuple[int, int], colour: tuple[int, ...], grains_px: tuple[int, int]
) -> Array:
    grains = (rng.random((size_wh[1] // px + 2, size_wh[0] // px + 2), np.float32) for px in grains_px)
    shade = 0.2 + 0.8 * sum(cv2.resize(grain, size_wh) for grain in grains)
    return cv2.merge([cv2.convertScaleAbs(shade, alpha=level) for level in colour])

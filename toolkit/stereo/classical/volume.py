"""Builds a band's cost volume, and reads from it what refinements need."""

from collections.abc import Sequence

import cv2
import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.jit import kernel
from toolkit.stereo.classical.stage import Aggregation, Band, Cost, Selection

_UNSEEN_COST = 1.0  # a match outside the other view counts as an ordinary wrong one


def build_volume(
    band: Band,
    disparities: range,
    cost: Cost,
    aggregation: Sequence[Aggregation],
    winners: Array | None = None,
) -> Array:
    """(rows, W, D) float32 aggregated costs, in the cost's unit.

    `winners`, (1 + aggregations, rows, W), is given the disparity of lowest cost after each step.
    """
    height, width = band.views[0].shape
    volume = np.empty((height, len(disparities), width), np.float32)
    compare, filters = cost.prepare(band), [stage.prepare(band) for stage in aggregation]
    least = None if winners is None else np.full(winners.shape, np.inf, np.float32)
    for index, d in enumerate(disparities):
        costs = compare(d) * np.float32(1 / cost.unit)
        for step in range(1 + len(filters)):
            costs = filters[step - 1](costs) if step else costs
            if least is not None and winners is not None:
                _keep_lower(costs, d, least[step], winners[step])
        np.maximum(costs, 0, out=volume[:, index])
        volume[:, index, : max(d, 0)] = volume[:, index, max(width + d, 0) :] = _UNSEEN_COST
    turned = volume.reshape(height, width, len(disparities))
    for y in range(height):
        turned[y] = cv2.transpose(volume[y])
    return turned


def vertex_px(volume: Array, labels: Array) -> Array:
    """How far from each label the parabola through its three costs is lowest, within half a pixel."""
    last = volume.shape[2] - 1
    below, at, above = np.moveaxis(
        np.take_along_axis(volume, (labels[..., None] + (-1, 0, 1)).clip(0, last), 2), 2, 0
    )
    bend = above + below - 2 * at
    usable = (bend > 0) & (labels > 0) & (labels < last)
    return ((below - above) / np.where(usable, 2 * bend, np.inf)).clip(-0.5, 0.5)


def right_labels(volume: Array, first_px: int, selection: Selection, band: Band) -> Array:
    """The right view's choice from the volume that the selection returned, which this uses up."""
    _shear(volume, first_px, np.inf if selection.takes_lowest else _UNSEEN_COST)
    return volume.argmin(2) if selection.takes_lowest else selection(volume, band)[0]


@kernel
def _keep_lower(costs: Array, d: int, least: Array, winners: Array) -> None:
    for y in range(len(costs)):
        for x in range(costs.shape[1]):
            lower = costs[y, x] < least[y, x]
            winners[y, x] = np.float32(d) if lower else winners[y, x]
            least[y, x] = costs[y, x] if lower else least[y, x]


@kernel
def _shear(volume: Array, first_px: int, unseen: float) -> None:
    """Moves each cost, in place, from its left pixel to its right one."""
    height, width, count = volume.shape
    for y in range(height):
        row = volume[y].copy()
        for x in range(width):
            for index in range(count):
                source = x + first_px + index
                volume[y, x, index] = row[source, index] if 0 <= source < width else unseen

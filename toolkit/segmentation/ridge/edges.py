"""Reads the network's masks along a centre line: what is visible, where it ends, and its two edges."""

import math
from dataclasses import dataclass

import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.jit import kernel
from toolkit.segmentation.ridge.following import ANGLE, HALF_WIDTH, STEP_PX, SUPPORT, X, Y
from toolkit.segmentation.ridge.layout import CELL_PX, MASKS_AT

_MIN_VISIBLE = 0.15
_MIN_HIDDEN_STEPS = 8


@dataclass(frozen=True)
class Tube:
    """One instance: (n, 5) stations in working pixels, as `following` names their columns."""

    stations: Array
    is_trunk: bool
    score: float


def tube_rings(maps: Array, tube: Tube, size_wh: tuple[int, int]) -> list[Array]:
    """One (n, 2) ring for each visible stretch of the tube."""
    return list(_rings(maps, tube.stations, int(tube.is_trunk), *size_wh))


@kernel
def _logit(maps: Array, plane: int, x: float, y: float) -> float:
    """Mask `plane` (0 branch, 1 trunk) at a point, interpolated between pixel centres."""
    x = min(max(x - 0.5, 0.0), maps.shape[2] * CELL_PX - 1.001)
    y = min(max(y - 0.5, 0.0), maps.shape[1] * CELL_PX - 1.001)
    value = 0.0
    for row in (int(y), int(y) + 1):
        for column in (int(x), int(x) + 1):
            channel = MASKS_AT + (plane * CELL_PX + row % CELL_PX) * CELL_PX + column % CELL_PX
            value += (
                (1 - abs(y - row)) * (1 - abs(x - column)) * maps[channel, row // CELL_PX, column // CELL_PX]
            )
    return value


@kernel
def mask_logits(maps: Array, stations: Array) -> Array:
    """(n, 2) logits of branch and of trunk at the stations."""
    logits = np.empty((len(stations), 2))
    for number, station in enumerate(stations):
        for plane in range(2):
            logits[number, plane] = _logit(maps, plane, station[X], station[Y])
    return logits


@kernel
def _wood(maps: Array, plane: int, x: float, y: float) -> float:
    """The chance of wood. For a trunk, branch counts too: the network may waver along one stem."""
    chance = 0.0
    for counted in range(plane + 1):
        chance += 1 / (1 + math.exp(-_logit(maps, counted, x, y)))
    return chance


@kernel
def _exit(maps: Array, plane: int, station: Array, angle: float, near: float, far: float) -> float:
    """The distance at which a ray from the station leaves the mask, or NaN if not from `near` to `far`.

    Where the mask is faint, its edge is taken at a lower level, so that doubt does not thin a branch.
    """
    x, y, dx, dy = station[X], station[Y], math.cos(angle), math.sin(angle)
    level = min(0.5, 0.1 + 0.45 * _wood(maps, plane, x, y))
    step = max(0.5, (far - near) / 24)
    before = _wood(maps, plane, x + near * dx, y + near * dy) - level
    while before > 0 and near < far:
        after = _wood(maps, plane, x + (near + step) * dx, y + (near + step) * dy) - level
        if after <= 0:
            return near + step * before / (before - after)
        before, near = after, near + step
    return math.nan


@kernel
def _edge(maps: Array, plane: int, stations: Array, side: float) -> Array:
    """Distances to one edge. Where the mask shows none, as at a crossing, the voted width stands."""
    radii = stations[:, HALF_WIDTH]
    excess = np.empty(len(stations))
    for number, station in enumerate(stations):
        radius, normal = radii[number], station[ANGLE] + side * math.pi / 2
        found = _exit(maps, plane, station, normal, max(0.0, 0.6 * radius - 1), 1.25 * radius + 0.7)
        excess[number] = found - radius
    distances = radii.copy()
    for number in range(len(stations)):
        total, count, span = 0.0, 0.3, 2 + int(radii[number] / STEP_PX)
        for other in range(max(0, number - span), min(len(stations), number + span + 1)):
            if not math.isnan(excess[other]):
                weight = span + 1 - abs(other - number)
                total, count = total + weight * excess[other], count + weight
        distances[number] = max(0.4, radii[number] + total / count)
    return distances


@kernel
def _ring(maps: Array, plane: int, stations: Array, width: int, height: int) -> Array:
    count = len(stations)
    ring = np.empty((2 * count, 2))
    left, right = _edge(maps, plane, stations, 1.0), _edge(maps, plane, stations, -1.0)
    for number, station in enumerate(stations):
        x, y, cos, sin = station[X], station[Y], math.cos(station[ANGLE]), math.sin(station[ANGLE])
        if number == 0 or number == count - 1:
            sense = -1.0 if number == 0 else 1.0
            heading = station[ANGLE] + (math.pi if number == 0 else 0.0)
            beyond = _exit(maps, plane, station, heading, -0.9 * STEP_PX, STEP_PX + 0.5 * station[HALF_WIDTH])
            beyond = 0.0 if math.isnan(beyond) else beyond
            margin = 2 * STEP_PX + 0.5 * station[HALF_WIDTH]
            if not (0 < x + sense * margin * cos < width and 0 < y + sense * margin * sin < height):
                beyond = margin
            x, y = x + sense * beyond * cos, y + sense * beyond * sin
        ring[number, 0], ring[number, 1] = x - left[number] * sin, y + left[number] * cos
        ring[-1 - number, 0], ring[-1 - number, 1] = x + right[number] * sin, y - right[number] * cos
    return ring


@kernel
def _rings(maps: Array, stations: Array, plane: int, width: int, height: int) -> list[Array]:
    visible = np.empty(len(stations), np.bool_)
    for number, station in enumerate(stations):
        covered = plane == 0 and _logit(maps, 1, station[X], station[Y]) > 0
        chance = _wood(maps, plane, station[X], station[Y])
        visible[number] = chance > 0.4 if covered else chance + 0.3 * station[SUPPORT] > _MIN_VISIBLE
    shown = np.flatnonzero(visible)
    rings = []
    first = 0
    for number in range(len(shown)):
        if number == len(shown) - 1 or shown[number + 1] - shown[number] > _MIN_HIDDEN_STEPS:
            if shown[number] > shown[first]:
                rings.append(_ring(maps, plane, stations[shown[first] : shown[number] + 1], width, height))
            first = number + 1
    return rings

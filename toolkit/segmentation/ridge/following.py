"""Walks along the centre lines that the network's cells vote for."""

import math

import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.jit import kernel
from toolkit.segmentation.ridge.layout import (
    BIN_RAD,
    BINS,
    CELL_PX,
    MASKS_AT,
    OFFSET,
    RADIUS,
    RADIUS_UNIT_PX,
    REACH_PER_RADIUS,
    REACH_PX,
    TURN,
)

STEP_PX = 3.0
X, Y, ANGLE, HALF_WIDTH, SUPPORT = range(5)
"""The columns of a vote, and of a station on a line."""

_VOTE_LOGIT = -2.5
_SEED_CHANCE = 0.25
_MIN_SUPPORT = 0.15
_COAST_STEPS = 5
_MAX_STEPS = 4000


def follow_lines(maps: Array, size_wh: tuple[int, int]) -> list[Array]:
    """Lines of (n, 5) stations. Thick sure wood goes first, so a limb ends where it meets its parent."""
    where = np.flatnonzero(maps[:BINS] > _VOTE_LOGIT)
    slot, row, column = np.unravel_index(where, maps[:BINS].shape)
    fields = maps[:MASKS_AT].reshape(MASKS_AT // BINS, -1)[:, where].astype(np.float64)
    angle = (slot + np.clip(fields[TURN], -1.5, 1.5)) * BIN_RAD
    radius = RADIUS_UNIT_PX * np.exp(np.clip(fields[RADIUS], -2, 4))
    offset = fields[OFFSET] * (REACH_PX + REACH_PER_RADIUS * radius)
    x = (column + 0.5) * CELL_PX - offset * np.sin(angle)
    y = (row + 0.5) * CELL_PX + offset * np.cos(angle)
    chance = 1 / (1 + np.exp(-fields[0]))
    votes = np.column_stack([x, y, angle, radius, chance])
    index = np.full((*maps.shape[1:], BINS), -1, np.int32)
    index[row, column, slot] = np.arange(len(votes))
    seeds = np.flatnonzero(chance > _SEED_CHANCE)
    seeds = seeds[np.argsort(-(chance**2 * np.sqrt(radius))[seeds], kind="stable")]
    return list(_follow_all(votes, index, seeds, *size_wh))


@kernel
def _follow_all(votes: Array, index: Array, seeds: Array, width: int, height: int) -> list[Array]:
    free = np.ones(len(votes), np.bool_)
    stations = np.empty((2 * _MAX_STEPS + 1, 5))
    lines = []
    for seed in seeds:
        if not free[seed]:
            continue
        start = stations[_MAX_STEPS]
        _copy(votes[seed], start)
        _settle(votes, index, free, start)
        ahead = _walk(votes, index, free, stations, 1.0, width, height)
        behind = _walk(votes, index, free, stations, -1.0, width, height)
        line = stations[_MAX_STEPS - behind : _MAX_STEPS + ahead + 1].copy()
        free[seed] = False
        for station in line:
            _claim(votes, index, free, station)
        if len(line) >= 3:
            lines.append(line)
    return lines


@kernel
def _walk(votes: Array, index: Array, free: Array, path: Array, sense: float, width: int, height: int) -> int:
    """Extend `path` from its middle station, coasting over short gaps. Gives the last supported step."""
    last = 0
    for step in range(1, _MAX_STEPS + 1):
        here = path[_MAX_STEPS + int(sense) * step]
        _copy(path[_MAX_STEPS + int(sense) * (step - 1)], here)
        here[X] += sense * STEP_PX * math.cos(here[ANGLE])
        here[Y] += sense * STEP_PX * math.sin(here[ANGLE])
        inside = 0 <= here[X] < width and 0 <= here[Y] < height
        if not inside or abs(here[ANGLE] - path[_MAX_STEPS, ANGLE]) > math.pi:
            break
        _settle(votes, index, free, here)
        if here[SUPPORT] >= _MIN_SUPPORT:
            last = step
        elif step - last > _COAST_STEPS + here[HALF_WIDTH] / STEP_PX:
            break
    return last


@kernel
def _copy(source: Array, target: Array) -> None:
    """Assigning to a slice would take two seconds to compile, for the text of its error."""
    for column in range(len(source)):
        target[column] = source[column]


@kernel
def _cells_near(index: Array, station: Array, span: float) -> Array:
    top, left = max(0, int((station[Y] - span) / CELL_PX)), max(0, int((station[X] - span) / CELL_PX))
    bottom, right = int((station[Y] + span) / CELL_PX) + 1, int((station[X] + span) / CELL_PX) + 1
    return index[top : max(top, bottom), left : max(left, right)]


@kernel
def _compare(votes: Array, number: int, station: Array, cos: float, sin: float) -> tuple[float, float, float]:
    """How far a vote lies along and across the station's line, and the angle between them."""
    dx, dy = votes[number, X] - station[X], votes[number, Y] - station[Y]
    turn = votes[number, ANGLE] - station[ANGLE]
    return dx * cos + dy * sin, dy * cos - dx * sin, turn - math.pi * np.floor(turn / math.pi + 0.5)


@kernel
def _settle(votes: Array, index: Array, free: Array, station: Array) -> None:
    """Move the station onto the free votes that agree with it, and note their support."""
    cos, sin, radius = math.cos(station[ANGLE]), math.sin(station[ANGLE]), station[HALF_WIDTH]
    total = shift = turned = grown = support = 0.0
    for number in _cells_near(index, station, REACH_PX + REACH_PER_RADIUS * radius + 1).flat:
        if number < 0 or not free[number]:
            continue
        along, across, turn = _compare(votes, number, station, cos, sin)
        if abs(along) > STEP_PX or abs(turn) > 0.7:
            continue
        growth = math.log((votes[number, HALF_WIDTH] + 0.5) / (radius + 0.5))
        misfit = (across / (1.5 + 0.4 * radius)) ** 2 + (turn / 0.28) ** 2 + (growth / 0.35) ** 2
        agreement = votes[number, SUPPORT] * math.exp(-0.5 * misfit)
        weight = agreement**2
        total += weight
        shift += weight * (across - along * turn)
        turned += weight * turn
        grown += weight * growth
        support = max(support, agreement)
    station[SUPPORT] = support
    if support >= 0.5 * _MIN_SUPPORT:
        gain = min(1.0, 0.3 + support) / total
        station[X] -= 0.8 * gain * shift * sin
        station[Y] += 0.8 * gain * shift * cos
        station[ANGLE] += 0.5 * gain * turned
        station[HALF_WIDTH] = (radius + 0.5) * math.exp(0.35 * gain * grown) - 0.5


@kernel
def _claim(votes: Array, index: Array, free: Array, station: Array) -> None:
    """Take the votes that describe the same wood as the station, so that it is not found twice."""
    cos, sin, radius = math.cos(station[ANGLE]), math.sin(station[ANGLE]), station[HALF_WIDTH]
    for number in _cells_near(index, station, 1.5 * REACH_PX + radius).flat:
        if number >= 0 and free[number]:
            along, across, turn = _compare(votes, number, station, cos, sin)
            alike = abs(turn) < 0.35 and votes[number, HALF_WIDTH] > 0.35 * radius
            if alike and abs(along) <= STEP_PX and abs(across) < 1.0 + radius:
                free[number] = False

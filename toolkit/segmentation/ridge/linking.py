"""Joins pieces of centre line into whole branches and trunks, and scores them."""

import math

import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.jit import kernel
from toolkit.segmentation.ridge.edges import Tube, mask_logits
from toolkit.segmentation.ridge.following import ANGLE, HALF_WIDTH, STEP_PX, SUPPORT, X, Y, follow_lines

MAX_GAP_PX = 90.0
_MAX_PIECES = 200
_END_STEPS = 10
_TRUNK_SEARCH_STEPS = 7
_MIN_PIECE_STEPS = 7
_CONTACT_STEPS = 2
_SHALLOW_SINE = 0.7
_REJOIN_COST = 0.95
_REJOIN_GAIN = 0.8
_HALF_SCORE_LENGTH_PX = 12.0


def find_tubes(maps: Array, size_wh: tuple[int, int], min_score: float) -> list[Tube]:
    """The instances in the network's output for an image of `size_wh` working pixels."""
    lines = sorted(follow_lines(maps, size_wh), key=lambda line: -line[:, SUPPORT].sum())[:_MAX_PIECES]
    tubes = []
    for line in _joined(maps, lines):
        support = line[:, SUPPORT]
        length_px = STEP_PX * support.sum()
        sureness = (support**2).sum() / support.sum()
        score = sureness * length_px / (length_px + _HALF_SCORE_LENGTH_PX + line[:, HALF_WIDTH].mean())
        if score < min_score:
            continue
        chances = 1 / (1 + np.exp(-np.clip(mask_logits(maps, line), -20, 20)))
        branch, trunk = chances.sum(axis=0)
        if branch >= trunk:
            line = _run_into_trunk(maps, _reversed(_run_into_trunk(maps, line)))
        tubes.append(Tube(line, bool(trunk > branch), float(score)))
    return tubes


def _reversed(line: Array) -> Array:
    turned = line[::-1].copy()
    turned[:, ANGLE] += math.pi
    return turned


def _end(line: Array) -> tuple[float, ...]:
    """The last point of a line, with the heading and radius of its last stretch, and its length."""
    tail = line[-_END_STEPS:]
    weights = tail[:, SUPPORT] + 1e-3
    angle, radius = weights @ tail[:, ANGLE:SUPPORT] / weights.sum()
    return line[-1, X], line[-1, Y], angle, radius, len(line) * STEP_PX


def _run_into_trunk(maps: Array, line: Array) -> Array:
    """The line, carried on to a trunk that lies just ahead: votes fade in the shade of a junction."""
    x, y, angle, radius, _ = _end(line)
    ahead = np.tile((x, y, angle, radius, 1.0), (_TRUNK_SEARCH_STEPS + 1, 1))
    ahead[:, :2] += STEP_PX * np.arange(len(ahead))[:, None] * (math.cos(angle), math.sin(angle))
    first_hit = np.argmax(mask_logits(maps, ahead)[:, 1] > 0)
    return np.concatenate([line, ahead[1:first_hit]])


def _bridge(before: Array, after: Array) -> Array:
    """Unsupported stations on the straight way from one line's end to the next one's start."""
    start, stop = before[-1], after[0].copy()
    stop[ANGLE] = start[ANGLE] + (stop[ANGLE] - start[ANGLE] + math.pi) % math.tau - math.pi
    steps = max(1, round(math.dist(start[:2], stop[:2]) / STEP_PX))
    stations = start + np.arange(1, steps)[:, None] / steps * (stop - start)
    stations[:, SUPPORT] = 0
    return stations


def _join_costs(ends: Array) -> Array:
    """(n, n) misfit of joining each two ends; under 1 means that they continue each other."""
    x, y, angle, radius, length = ends.T
    dx, dy = x - x[:, None], y - y[:, None]
    cos, sin = np.cos(angle)[:, None], np.sin(angle)[:, None]
    ahead, aside = dx * cos + dy * sin, dy * cos - dx * sin
    gap, thickness = np.hypot(dx, dy), (radius + radius[:, None]) / 2
    bend = np.abs((angle - angle[:, None]) % math.tau - math.pi)
    # On an arc, each end sees the other on opposite sides, so that only a sideways step is left.
    step = np.abs(aside + aside.T) / 2
    allowed_gap = np.minimum(MAX_GAP_PX + 2 * thickness, 10 + 1.5 * np.minimum(length, length[:, None]))
    costs = (
        (step / (1.5 + 0.7 * thickness + 0.08 * gap)) ** 2
        + (bend / 0.55) ** 2
        + (np.log((radius + 0.5) / (radius[:, None] + 0.5)) / 0.55) ** 2
        + 0.7 * (gap / allowed_gap) ** 2
    )
    return np.where(np.minimum(ahead, ahead.T) > -2 * STEP_PX - thickness, costs, np.inf)


@kernel
def _contacts(stations: Array, starts: Array) -> Array:
    """Flags the stations at which two lines come closest, if they touch there at a shallow angle."""
    flags = np.zeros(len(stations), np.bool_)
    for one in range(len(starts) - 1):
        for other in range(one):
            least, closest = 0.0, (0, 0)
            for i in range(starts[one], starts[one + 1]):
                j = starts[other]
                while j < starts[other + 1]:
                    a, b = stations[i], stations[j]
                    apart = math.sqrt((a[X] - b[X]) ** 2 + (a[Y] - b[Y]) ** 2)
                    clearance = apart - a[HALF_WIDTH] - b[HALF_WIDTH] - STEP_PX
                    alike = 0.5 < a[HALF_WIDTH] / b[HALF_WIDTH] < 2
                    if clearance < least and alike and abs(math.sin(a[ANGLE] - b[ANGLE])) < _SHALLOW_SINE:
                        least, closest = clearance, (i, j)
                    j += max(1, int(clearance / (2 * STEP_PX)))
            if least < 0:
                flags[closest[0]] = flags[closest[1]] = True
    return flags


def _cut_at_contacts(lines: list[Array]) -> tuple[list[Array], list[int]]:
    """The lines in pieces, and the numbers of the pieces that continue the one before.

    A walk sees only a few pixels ahead, so at a narrow fork or crossing it may take the wrong arm.
    """
    starts = np.cumsum([0, *map(len, lines)])
    contacts = _contacts(np.concatenate(lines), starts)
    pieces: list[Array] = []
    continuing = []
    for line, start in zip(lines, starts, strict=False):
        first = 0
        for at in np.flatnonzero(contacts[start : start + len(line)]).tolist():
            if first + _MIN_PIECE_STEPS <= at <= len(line) - _MIN_PIECE_STEPS:
                pieces.append(line[first : at - _CONTACT_STEPS])
                continuing.append(len(pieces))
                first = at + _CONTACT_STEPS
        pieces.append(line[first:])
    return pieces, continuing


def _joined(maps: Array, lines: list[Array]) -> list[Array]:
    """Chain lines end to end, best fit first.

    Two branches on opposite sides of a trunk often line up, so no gap is bridged across one.
    """
    if not lines:
        return []
    lines, continuing = _cut_at_contacts(lines)
    # Entry i runs towards end i, and i ^ 1 is the same line the other way.
    towards = [way for line in lines for way in (_reversed(line), line)]
    costs = _join_costs(np.array([_end(way) for way in towards], np.float32))
    for piece in continuing:
        costs[2 * piece - 1, 2 * piece] = min(_REJOIN_COST, _REJOIN_GAIN * costs[2 * piece - 1, 2 * piece])
    partner: dict[int, int] = {}
    far_end = [end ^ 1 for end in range(len(towards))]
    pairs = np.argwhere(np.triu(costs < 1, 1))
    for one, other in pairs[np.argsort(costs[tuple(pairs.T)])].tolist():
        if one in partner or other in partner or far_end[one] == other:
            continue
        behind_trunk = (mask_logits(maps, _bridge(towards[one], towards[other ^ 1]))[:, 1] > 0).sum() > 1
        if behind_trunk and np.median(mask_logits(maps, towards[one])[:, 1]) < 0:
            continue
        partner[one], partner[other] = other, one
        first, last = far_end[one], far_end[other]
        far_end[first], far_end[last] = last, first

    chains = []
    for start in range(len(towards)):
        if start not in partner and start < far_end[start]:
            end = start ^ 1
            parts = [towards[end]]
            while end in partner:
                end = partner[end] ^ 1
                parts += [_bridge(parts[-1], towards[end]), towards[end]]
            chains.append(np.concatenate(parts))
    return chains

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
        score = _score(line)
        if score < min_score:
            continue
        is_trunk = _is_trunk(mask_logits(maps, line))
        if not is_trunk:
            line = _run_into_trunk(maps, _reversed(_run_into_trunk(maps, line)))
        tubes.append(Tube(line, is_trunk, score))
    return tubes


@kernel
def _score(line: Array) -> float:
    """From 0 to 1, growing with the strength of the votes and with the line's length."""
    support = square = half_width = 0.0
    for station in line:
        support, square = support + station[SUPPORT], square + station[SUPPORT] ** 2
        half_width += station[HALF_WIDTH] / len(line)
    return STEP_PX * square / (STEP_PX * support + _HALF_SCORE_LENGTH_PX + half_width)


@kernel
def _is_trunk(logits: Array) -> bool:
    lead = 0.0
    for branch, trunk in logits:
        lead += 1 / (1 + math.exp(-trunk)) - 1 / (1 + math.exp(-branch))
    return lead > 0


def _reversed(line: Array) -> Array:
    turned = line[::-1].copy()
    turned[:, ANGLE] += math.pi
    return turned


@kernel
def _end(line: Array) -> tuple[float, float, float, float, float]:
    """The last point of a line, with the heading and radius of its last stretch, and its length."""
    total = angle = radius = 0.0
    for station in line[-_END_STEPS:]:
        weight = station[SUPPORT] + 1e-3
        total += weight
        angle, radius = angle + weight * station[ANGLE], radius + weight * station[HALF_WIDTH]
    return line[-1, X], line[-1, Y], angle / total, radius / total, len(line) * STEP_PX


@kernel
def _ahead(line: Array) -> Array:
    """Stations that run straight on from the line's end."""
    x, y, angle, radius, _ = _end(line)
    stations = np.ones((_TRUNK_SEARCH_STEPS + 1, line.shape[1]))
    for step, station in enumerate(stations):
        station[X], station[Y] = x + STEP_PX * step * math.cos(angle), y + STEP_PX * step * math.sin(angle)
        station[ANGLE], station[HALF_WIDTH] = angle, radius
    return stations


def _run_into_trunk(maps: Array, line: Array) -> Array:
    """The line, carried on to a trunk that lies just ahead: votes fade in the shade of a junction."""
    ahead = _ahead(line)
    first_hit = (mask_logits(maps, ahead)[:, 1] > 0).argmax()
    return np.concatenate([line, ahead[1:first_hit]]) if first_hit > 1 else line


def _bridge(before: Array, after: Array) -> Array:
    """Unsupported stations on the straight way from one line's end to the next one's start."""
    start, stop = before[-1], after[0].copy()
    stop[ANGLE] = start[ANGLE] + (stop[ANGLE] - start[ANGLE] + math.pi) % math.tau - math.pi
    steps = max(1, round(math.dist(start[:2], stop[:2]) / STEP_PX))
    stations = start + np.arange(1, steps)[:, None] / steps * (stop - start)
    stations[:, SUPPORT] = 0
    return stations


@kernel
def _join_costs(ends: Array) -> Array:
    """(n, n), above the diagonal: the misfit of joining two ends. Under 1, they continue each other."""
    costs = np.full((len(ends), len(ends)), np.inf, np.float32)
    for other in range(len(ends)):
        other_x, other_y, other_angle, other_radius, other_length = ends[other]
        for one in range(other):
            x, y, angle, radius, length = ends[one]
            dx, dy, thickness = other_x - x, other_y - y, (radius + other_radius) / 2
            gap = math.sqrt(dx * dx + dy * dy)
            allowed_gap = min(MAX_GAP_PX + 2 * thickness, 10 + 1.5 * min(length, other_length))
            if gap > 1.5 * allowed_gap:
                continue
            cos, sin = math.cos(angle), math.sin(angle)
            other_cos, other_sin = math.cos(other_angle), math.sin(other_angle)
            if min(dx * cos + dy * sin, -dx * other_cos - dy * other_sin) <= -2 * STEP_PX - thickness:
                continue
            # On an arc, each end sees the other on opposite sides, so that only a sideways step is left.
            step = (dy * (cos - other_cos) - dx * (sin - other_sin)) / 2
            costs[one, other] = (
                (step / (1.5 + 0.7 * thickness + 0.08 * gap)) ** 2
                + (((other_angle - angle) % math.tau - math.pi) / 0.55) ** 2
                + (math.log((other_radius + 0.5) / (radius + 0.5)) / 0.55) ** 2
                + 0.7 * (gap / allowed_gap) ** 2
            )
    return costs


@kernel
def _contacts(stations: Array, starts: Array, lows: Array, highs: Array) -> Array:
    """Flags the stations at which two lines come closest, if they touch there at a shallow angle.

    `lows` and `highs` are the corners of a box around each line.
    """
    flags = np.zeros(len(stations), np.bool_)
    x, y, angle, radius = stations[:, X], stations[:, Y], stations[:, ANGLE], stations[:, HALF_WIDTH]
    for one in range(len(starts) - 1):
        for other in range(one):
            if max(lows[one, 0] - highs[other, 0], lows[other, 0] - highs[one, 0]) > 0:
                continue
            if max(lows[one, 1] - highs[other, 1], lows[other, 1] - highs[one, 1]) > 0:
                continue
            least, closest, i = 0.0, (0, 0), starts[one]
            while i < starts[one + 1]:
                j, clearest = starts[other], np.inf
                while j < starts[other + 1]:
                    apart = math.sqrt((x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2)
                    clearance = apart - radius[i] - radius[j] - STEP_PX
                    alike = clearance < least and 0.5 < radius[i] / radius[j] < 2
                    if alike and abs(math.sin(angle[i] - angle[j])) < _SHALLOW_SINE:
                        least, closest = clearance, (i, j)
                    j += max(1, int(clearance / (2 * STEP_PX)))
                    clearest = min(clearest, clearance)
                i += max(1, int(clearest / (4 * STEP_PX)))
            if least < 0:
                flags[closest[0]] = flags[closest[1]] = True
    return flags


def _cut_at_contacts(lines: list[Array]) -> tuple[list[Array], list[int]]:
    """The lines in pieces, and the numbers of the pieces that continue the one before.

    A walk sees only a few pixels ahead, so at a narrow fork or crossing it may take the wrong arm.
    """
    starts = np.cumsum([0, *map(len, lines)])
    stations = np.concatenate(lines)
    places, reach = stations[:, :2], stations[:, [HALF_WIDTH]] + STEP_PX / 2
    lows, highs = (
        np.minimum.reduceat(places - reach, starts[:-1]),
        np.maximum.reduceat(places + reach, starts[:-1]),
    )
    contacts = _contacts(stations, starts, lows, highs)
    pieces: list[Array] = []
    continuing = []
    for line, start in zip(lines, starts, strict=False):
        first = 0
        for at in contacts[start : start + len(line)].nonzero()[0].tolist():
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
    costs = _join_costs(np.array([_end(way) for way in towards]))
    for piece in continuing:
        costs[2 * piece - 1, 2 * piece] = min(_REJOIN_COST, _REJOIN_GAIN * costs[2 * piece - 1, 2 * piece])
    partner: dict[int, int] = {}
    far_end = [end ^ 1 for end in range(len(towards))]
    pairs = np.argwhere(costs < 1)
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

"""Pieces of wood that are one branch: to each side of what hides it, or before and after it was lost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from toolkit.base.arrays import Array, middle
from toolkit.positioning.branch import Branch
from toolkit.positioning.trace.curve import arc_lengths, tangents
from toolkit.positioning.trace.junction import axis_at
from toolkit.positioning.trace.tube import Tube
from toolkit.positioning.tracking.motion import Motion
from toolkit.positioning.tracking.strand import NEAREST_M

DEPTH_WEIGHT = 0.4  # stereo knows depth less well than a place in the image
END_M = 0.06  # of a piece, which give its end's direction
MAX_GAP_M = 0.35
ASIDE_M, ASIDE_PER_GAP = 0.005, 0.13  # how far a piece may lie off the other's line
BEND, BEND_PER_M = 0.35, 1.0  # radians, and more for each metre of the gap
SWAY_M, SWAY_S = 0.03, 0.25  # how far wood strays from where it was measured, and in what time
WIDTH_RATIO = 1.8  # across a gap
MERGED_RATIO = 3.0  # in one place, where an outline may take in the wood beside it
CLEAR_TAPER, TAPER_M = 1.1, 0.15  # of one half's width over the other's, and the length that shows it
ROOT_MISFIT = 1.2  # for each sign of a root at the gap


@dataclass(frozen=True, eq=False)
class Piece:
    """Wood as it was measured `age_s` ago, carried along by the camera's motion alone.

    rooted: it starts at a junction, so nothing continues that end.
    """

    tube: Tube
    axis_m: Array
    rooted: bool
    age_s: float = 0.0

    def later(self, motion: Motion, step_s: float) -> "Piece":
        return Piece(self.tube, motion.moved(self.axis_m), self.rooted, self.age_s + step_s)

    def is_near(self, other: "Piece") -> bool:
        """Whether they could be one branch, going by the balls around them."""
        (centre_m, reach_m), (its_centre_m, its_reach_m) = self._ball, other._ball
        return math.dist(centre_m, its_centre_m) < reach_m + its_reach_m + MAX_GAP_M

    @cached_property
    def _ball(self) -> tuple[list[float], float]:
        centre_m = self.axis_m.mean(axis=0)
        return centre_m.tolist(), float(np.linalg.norm(self.axis_m - centre_m, axis=1).max())

    def radius_m(self, end: int | None = None) -> float:
        """The median of all that is in view, or of its first (0) or second (1) half."""
        radii_m = self.tube.radius_m[self.tube.curve.seen]
        return middle(radii_m if end is None else np.array_split(radii_m, 2)[end])

    def thickens_towards(self, end: int) -> bool:
        long_enough = float(self.tube.along_m[-1]) > TAPER_M
        return long_enough and self.radius_m(end) > CLEAR_TAPER * self.radius_m(1 - end)


def gap_misfit(one: Piece, other: Piece) -> float:
    """Under 1 if they lie end to end, as one smooth arc with a gap."""
    lines = _lines(one, other)
    ends = _facing_ends(*lines)
    # Two branches of a whorl lie in line too, but root to root.
    roots = (one.rooted and not ends[0]) + (other.rooted and not ends[1])
    roots += one.thickens_towards(ends[0]) and other.thickens_towards(ends[1])
    (start, back), (stop, onward) = map(_end, lines, ends)
    along, gap = (onward - back) / max(math.dist(onward, back), 1e-9), stop - start
    gap_m = float(gap @ along)
    return max(
        ROOT_MISFIT * roots,
        gap_m / MAX_GAP_M,
        -gap_m / END_M,
        math.dist(gap, gap_m * along) / (_slack_m(one, other) + ASIDE_PER_GAP * abs(gap_m)),
        _angle(-float(back @ onward)) / (BEND + BEND_PER_M * abs(gap_m)),
        abs(math.log(one.radius_m(ends[0]) / other.radius_m(ends[1]), WIDTH_RATIO)),
    )


def place_misfit(one: Piece, other: Piece) -> float:
    """Under 1 if half of the shorter runs along the other, as near as sway allows."""
    short, long = sorted(_lines(one, other), key=lambda line: arc_lengths(line)[-1])
    gaps_m = np.linalg.norm(short[:, None] - long, axis=2)
    cosines = np.abs((tangents(short) * tangents(long)[gaps_m.argmin(axis=1)]).sum(axis=1))
    return max(
        middle(gaps_m.min(axis=1)) / _slack_m(one, other),
        _angle(middle(cosines)) / BEND,
        abs(math.log(one.radius_m() / other.radius_m(), MERGED_RATIO)),
    )


def _slack_m(one: Piece, other: Piece) -> float:
    return ASIDE_M + SWAY_M * min(abs(one.age_s - other.age_s) / SWAY_S, 1)


def _angle(cosine: float) -> float:
    return math.acos(min(max(cosine, -1), 1))


def _lines(*pieces: Piece) -> list[Array]:
    """(n, 3) for each: its place in the image, in metres at the first one's depth, and its weighted depth."""
    depth_m, lines = middle(pieces[0].axis_m[:, 2]), []
    for piece in pieces:
        own_m = np.maximum(piece.axis_m[:, 2:], NEAREST_M)
        lines.append(np.hstack([piece.axis_m[:, :2] * depth_m / own_m, DEPTH_WEIGHT * own_m]))
    return lines


def _facing_ends(one: Array, other: Array) -> tuple[int, int]:
    """The nearest two ends of two lines: 0 for a start, and 1 for an end."""
    gaps = np.square(one[[0, -1], None] - other[[0, -1]]).sum(axis=2)
    return divmod(int(gaps.argmin()), 2)


def _end(line: Array, end: int) -> tuple[Array, Array]:
    """That end of a line, and the direction from there into it."""
    inward = line[:: -1 if end else 1].copy()
    return axis_at(inward, arc_lengths(inward), 0.0, END_M)


def joined(pieces: Sequence[Branch]) -> Branch:
    """One branch from what its pieces gave in a frame, oldest first. It is refused only if all are."""
    measured = [(piece, piece.tube) for piece in pieces if piece.tube]
    if len(measured) < 2:
        return max(pieces, key=lambda piece: piece.ok)
    # The oldest cut leads, so that it cannot jump to another piece; with no cut, the longest piece does.
    measured.sort(key=lambda both: -math.inf if both[0].cut else -both[1].curve.seen_px)
    weights = np.array([tube.curve.seen_px for _, tube in measured])
    values = [(piece.distance_m, piece.sigma_m, piece.diameter_mm) for piece, _ in measured]
    distance_m, sigma_m, diameter_mm = (weights @ np.array(values, float) / weights.sum()).tolist()
    rows = [np.column_stack([np.asarray(piece.axis_m), np.asarray(piece.radius_m)]) for piece, _ in measured]
    chain = rows[0]
    for row in rows[1:]:
        at_end, reverse = _facing_ends(chain, row)
        onward = row[::-1] if reverse else row
        chain = np.vstack([chain, onward] if at_end else [onward[::-1], chain])
    return replace(
        measured[0][0],
        distance_m=distance_m,
        sigma_m=sigma_m,
        diameter_mm=diameter_mm,
        axis_m=chain[:, :3],
        radius_m=chain[:, 3],
        outline_px=tuple(ring for piece, _ in measured for ring in piece.outline_px),
        forks_m=tuple(fork for piece, _ in measured for fork in piece.forks_m),
    )

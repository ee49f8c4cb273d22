"""Which track each new sighting belongs to, by how much of their length runs together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.jit import kernel
from toolkit.positioning.tracking.strand import Strand
from toolkit.positioning.tracking.track import Sighting, Track

SLACK_PX, ADRIFT_PX = 3.0, 12.0  # beyond the limb's half-width; the latter for a track that is not in sight
LEAST_SHARE = 0.35  # of the shorter of the two
SAME_DEPTH = 0.05
DUPLICATE = 0.5  # of a limb's length

Limb = TypeVar("Limb", Sighting, Strand)


@dataclass(frozen=True, eq=False)
class Overlap:
    """The length that two limbs share in the image, and whether they are at one depth there."""

    length_px: float
    level: bool


def overlap(limb: Sighting | Strand, known: Strand) -> Overlap:
    mine, theirs = limb.curve, known.curve
    slack_px = (SLACK_PX if known.found else ADRIFT_PX) + theirs.step_px / 2
    nearest = _nearest(mine.xy_px, mine.seen, theirs.xy_px, theirs.half_px + slack_px)
    shared = np.flatnonzero(nearest >= 0)
    shared = shared[np.abs((mine.normal[shared] * theirs.normal[nearest[shared]]).sum(axis=1)) > 0.85]
    level = np.abs(limb.axis_m[shared, 2] / known.axis_m[nearest[shared], 2] - 1) < SAME_DEPTH
    return Overlap(len(shared) * mine.step_px, 2 * int(np.count_nonzero(level)) > len(shared))


def _nearby(limbs: Sequence[Sighting | Strand], others: Sequence[Limb]) -> list[list[Limb]]:
    """For each limb, the others that it could overlap, going by their boxes."""
    mine, theirs = _boxes_px(limbs)[:, None], _boxes_px(others)
    meet = (mine[..., :2] <= theirs[:, 2:]) & (theirs[:, :2] <= mine[..., 2:])
    return [[others[index] for index in np.flatnonzero(row.all(axis=1)).tolist()] for row in meet]


def _boxes_px(limbs: Sequence[Sighting | Strand]) -> Array:
    """(n, 4): left, top, right and bottom, with the widest slack that `overlap` gives."""
    boxes = np.empty((len(limbs), 4))
    for box, curve in zip(boxes, (limb.curve for limb in limbs), strict=True):
        slack_px = curve.half_px.max() + ADRIFT_PX + curve.step_px / 2
        box[:2], box[2:] = curve.xy_px.min(axis=0) - slack_px, curve.xy_px.max(axis=0) + slack_px
    return boxes


def associate(
    sightings: Sequence[Sighting], tracks: Sequence[Track]
) -> dict[Track, tuple[Sighting, Overlap]]:
    """Pairs them one to one, the longest overlaps first, and tracks in sight before those adrift."""
    candidates = []
    for track, near in zip(tracks, _nearby([track.limb for track in tracks], sightings), strict=True):
        for sighting in near:
            shared = overlap(sighting, track.limb)
            shorter_px = min(sighting.curve.seen_px, track.limb.curve.seen_px)
            if shared.length_px > LEAST_SHARE * shorter_px * (1 if shared.level else 2):
                candidates.append(
                    (shared.length_px * (1 if track.limb.found else 0.3), track, sighting, shared)
                )
    pairs: dict[Track, tuple[Sighting, Overlap]] = {}
    taken: set[Sighting] = set()
    for _, track, sighting, shared in sorted(candidates, key=lambda candidate: -candidate[0]):
        if track not in pairs and sighting not in taken:
            pairs[track] = sighting, shared
            taken.add(sighting)
    return pairs


def parts_of(limbs: Sequence[Sighting | Strand], others: Sequence[Strand]) -> set[Sighting | Strand]:
    """The limbs that are part of one of the others."""
    return {limb for limb, near in zip(limbs, _nearby(limbs, others), strict=True) if _is_part_of(limb, near)}


def _is_part_of(limb: Sighting | Strand, others: Sequence[Strand]) -> bool:
    shared = (overlap(limb, other) for other in others)
    return any(both.level and both.length_px > DUPLICATE * limb.curve.seen_px for both in shared)


@kernel
def _nearest(points: Array, wanted: Array, line: Array, reach: Array) -> Array:
    """For each wanted point, the nearest station of `line` if within its reach, and otherwise -1."""
    nearest, furthest = np.full(len(points), -1), reach.max()
    left, right, top, bottom = line[:, 0].min(), line[:, 0].max(), line[:, 1].min(), line[:, 1].max()
    for i in range(len(points)):
        x, y, least = points[i, 0], points[i, 1], np.inf
        if wanted[i] and max(left - x, x - right, top - y, y - bottom) < furthest:
            for j in range(len(line)):
                square = (line[j, 0] - x) ** 2 + (line[j, 1] - y) ** 2
                if square < min(least, reach[j] ** 2):
                    least, nearest[i] = square, j
    return nearest

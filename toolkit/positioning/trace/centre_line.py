"""An outline's centre lines: its main run, with hidden stretches bridged, and then its forks."""

from collections.abc import Callable

import cv2
import numpy as np

from toolkit.annotations.outline import Outline, ring_area_px
from toolkit.base.arrays import Array, middle
from toolkit.base.jit import kernel
from toolkit.positioning.trace.curve import (
    Curve,
    arc_lengths,
    normals,
    resample,
    smooth,
    smooth_robustly,
    stations,
    tangents,
)
from toolkit.positioning.trace.skeleton import find_paths

MIN_LENGTH_PX = 6.0
MAX_GAP_PX = 800.0
SLIVER = 0.55  # of the limb's width

CentreLines = Callable[[Outline, tuple[int, int]], list[Curve]]


def centre_lines(outline: Outline, size_wh: tuple[int, int]) -> list[Curve]:
    """The limbs of an outline, largest first, each fork starting at its fork. Empty for a speck."""
    rings = [ring - 0.5 for ring in outline.rings if len(ring) >= 3]
    perimeter_px = sum(cv2.arcLength(ring.astype(np.float32), True) for ring in rings)
    if perimeter_px < 2 * MIN_LENGTH_PX:
        return []
    half_px = sum(abs(ring_area_px(ring)) for ring in rings) / perimeter_px
    # A small hole is a leaf in front of the bark; a large one lies between two limbs.
    holes = [hole - 0.5 for hole in outline.holes if abs(ring_area_px(hole)) > 16 * half_px**2]
    points = np.concatenate(rings)
    corner = np.maximum(points.min(axis=0), 0)
    extent = np.minimum(points.max(axis=0), np.subtract(size_wh, 1)) - corner
    if extent.min() < 0:
        return []
    cell_px = max(1.0, half_px / 1.5)
    grid = np.zeros((extent[::-1] / cell_px + 1.5).astype(int), np.uint8)
    for ring, value in [(ring, 1) for ring in rings] + [(hole, 0) for hole in holes]:
        cv2.fillPoly(grid, [np.rint((ring - corner) * (16 / cell_px)).astype(np.int32)], value, shift=4)
    cells = cv2.findNonZero(grid)
    if cells is None:
        return []
    sides = np.concatenate([np.hstack([ring, np.roll(ring, 1, axis=0)]) for ring in rings + holes])
    pieces: list[Array] = []
    forks: list[Array] = []
    for path, inset, is_fork in find_paths(cells.reshape(-1, 2), grid.shape):
        rows = np.column_stack([path * cell_px + corner, inset * cell_px])
        if arc_lengths(rows[:, :2].copy())[-1] >= MIN_LENGTH_PX:
            (forks if is_fork else pieces).append(_centred(rows, sides, size_wh, is_fork))
    limbs = [_without_slivers(stations(r[:, :2].copy(), r[:, 2], r[:, 3])) for r in _chained(pieces) + forks]
    limbs = [limb for limb in limbs if limb.length_px >= MIN_LENGTH_PX and limb.seen.sum() >= 4]
    return sorted(limbs, key=lambda limb: -limb.half_px[limb.seen].sum() * limb.step_px)


def _without_slivers(curve: Curve) -> Curve:
    """Where an outline narrows to a sliver, something hides most of the limb, its centre line included."""
    half = curve.half_px.reshape(-1, 1)
    weights = curve.seen * 1.0
    for _ in range(3):  # an upper envelope
        trend = smooth(half, weights, len(curve) / 2)[:, 0]
        weights = curve.seen * np.where(curve.half_px < 0.9 * trend, 0.05, 1.0)
    seen = curve.seen & (curve.half_px > SLIVER * trend)
    kept = np.flatnonzero(seen)
    if len(kept) < 4:
        return curve
    whole = seen & (curve.half_px > 0.8 * trend)
    part = slice(kept[0], kept[-1] + 1)
    return stations(curve.xy_px[part], np.where(whole, curve.half_px, trend)[part], seen[part])


@kernel
def _cast(origins: Array, directions: Array, sides: Array) -> Array:
    """(n, 2): how far the nearest side lies ahead of each origin, and behind it."""
    reach = np.full((len(origins), 2), 1e9)
    for i in range(len(origins)):
        x, y, dx, dy = origins[i, 0], origins[i, 1], directions[i, 0], directions[i, 1]
        for j in range(len(sides)):
            first = (sides[j, 0] - x) * dy - (sides[j, 1] - y) * dx
            second = (sides[j, 2] - x) * dy - (sides[j, 3] - y) * dx
            if (first > 0) != (second > 0):
                share = first / (first - second)
                hit_x = sides[j, 0] + share * (sides[j, 2] - sides[j, 0]) - x
                hit_y = sides[j, 1] + share * (sides[j, 3] - sides[j, 1]) - y
                along = hit_x * dx + hit_y * dy
                way = 0 if along >= 0 else 1
                reach[i, way] = min(reach[i, way], abs(along))
    return reach


def _centred(rough: Array, sides: Array, size_wh: tuple[int, int], is_fork: bool) -> Array:
    """Rows of x, y, half-width and 1, midway between the outline's sides, from a path of x, y and inset."""
    length_px = arc_lengths(rough[:, :2].copy())[-1]
    half_px = max(middle(rough[:, 2]), 1.0)
    count = int(max(length_px / max(3.0, 0.7 * half_px), 9))
    nodes = resample(rough, count)
    # A path ends in a corner, and a fork starts inside the limb that bears it: cut both off.
    first = min(int((1.5 * half_px + is_fork * nodes[0, 2]) * count / length_px + 1), count // 3)
    last = min(int(1.5 * half_px * count / length_px + 1), count // 3)
    nodes = nodes[first : count - last]
    xy = smooth(nodes[:, :2].copy(), np.ones(len(nodes)), 2.0)
    normal = normals(xy)
    reach = _cast(xy, normal, sides)
    sound = reach.max(axis=1) < 2 * nodes[:, 2] + 2
    reach[~sound] = nodes[~sound, 2:]
    half = np.maximum(smooth_robustly(reach.sum(axis=1) / 2, sound + 0.01, 2.5, 0.2 * half_px), 0.5)
    trust = (sound + 0.01) / (1 + (reach.sum(axis=1) - 2 * half) ** 2 / (0.4 * half_px + 1) ** 2)
    xy = smooth(xy + normal * (reach[:, :1] - reach[:, 1:]) / 2, trust, 1.5)

    outward = tangents(xy)[[0, -1]] * [[-1.0], [1.0]]
    limits = np.array([0 if is_fork else first + 2, last + 2]) * length_px / count
    onward = np.minimum(_cast(xy[[0, -1]], outward, sides)[:, 0], limits)
    ends = np.clip(xy[[0, -1]] + outward * np.maximum(onward - 0.5, 0)[:, None], 0, np.subtract(size_wh, 1))
    xy, half = np.vstack([ends[:1], xy, ends[1:]]), np.concatenate([half[:1], half, half[-1:]])
    return np.column_stack([xy, half, np.ones(len(xy))])


def _chained(pieces: list[Array]) -> list[Array]:
    """Joins the pieces that continue one another, with a row marked unseen in each gap."""
    chains = []
    while pieces:
        chain = pieces.pop(0)
        for _ in range(2):
            while pieces:
                turned = [(i, piece[::way]) for i, piece in enumerate(pieces) for way in (1, -1)]
                gaps = [_gap_px(chain, piece) for _, piece in turned]
                if min(gaps) > MAX_GAP_PX:
                    break
                index, piece = turned[gaps.index(min(gaps))]
                chain = np.vstack([chain, (chain[-1] + piece[0]) * (0.5, 0.5, 0.5, 0), piece])
                del pieces[index]
            chain = chain[::-1]
        chains.append(chain)
    return chains


def _gap_px(chain: Array, piece: Array) -> float:
    """From the chain's end to the piece's start; infinite unless both run along the gap."""
    gap = piece[0, :2] - chain[-1, :2]
    gap_px = float(np.hypot(*gap))
    for inner, end in ((chain[max(-6, -len(chain)), :2], chain[-1, :2]), (piece[0, :2], piece[:6][-1, :2])):
        along = (end - inner) / max(np.hypot(*(end - inner)), 1e-9)
        ahead, aside = gap @ along, abs(gap[0] * along[1] - gap[1] * along[0])
        if ahead < -2 or aside > 0.8 * ahead + 2 * chain[-1, 2] + 2:
            return np.inf
    return gap_px

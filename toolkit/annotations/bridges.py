"""Several rings as one, joined by bridges of no width, for formats with one polygon an object."""

from itertools import chain, pairwise

import cv2
import numpy as np

from toolkit.annotations.outline import Outline, ring_area_px
from toolkit.base.arrays import Array

_MOST_IN_TREE = 300
_SAMPLES = 64  # of a ring's points, when looking for a short bridge


def join_rings(outline: Outline, size_wh: tuple[int, int]) -> Array:
    """One (n, 2) ring that, filled by the even-odd rule, covers every piece and leaves the holes open."""
    if len(outline.rings) == 1 and not outline.holes:
        return outline.rings[0]
    rings = [ring for ring in outline.rings if len(ring) >= 3]
    if not rings:
        return np.empty((0, 2))
    holes = [hole for hole in outline.holes if len(hole) >= 3]
    if not holes and _pieces_overlap(rings, size_wh):
        united = Outline.from_mask(*outline.window_mask(size_wh))
        rings, holes = list(united.rings), list(united.holes)
    if holes:
        rings = [ring if ring_area_px(ring) > 0 else ring[::-1] for ring in rings]
        rings += [hole if ring_area_px(hole) < 0 else hole[::-1] for hole in holes]
    if len(rings) == 2:
        return _joined_two(*rings)
    entries, branches = _bridge_tree(rings)
    path: list[Array] = []
    pending: list[Array | int] = [0]
    while pending:
        item = pending.pop()
        if not isinstance(item, int):
            path.append(item)
            continue
        ring, entry = rings[item], entries[item]
        loop = np.concatenate((ring[entry:], ring[: entry + 1]))
        steps: list[Array | int] = []
        done = 0
        for at, child in sorted(((at - entry) % len(ring), child) for at, child in branches[item]):
            steps += [loop[done : at + 1], child]
            done = at
        pending += reversed([*steps, loop[done:]])
    return np.concatenate(path)[:-1]


def _joined_two(first: Array, second: Array) -> Array:
    """The usual case, without the tree."""
    first_stride, second_stride = -(-len(first) // _SAMPLES), -(-len(second) // _SAMPLES)
    a, b = first[::first_stride].astype("f4", "C"), second[::second_stride].astype("f4", "C")
    gaps = a.view(np.complex64) - b.view(np.complex64).T
    leaves, arrives = divmod(int(np.abs(gaps).argmin()), len(b))
    leaves, arrives = leaves * first_stride, arrives * second_stride
    return np.concatenate((first[: leaves + 1], second[arrives:], second[: arrives + 1], first[leaves:]))


def _bridge_tree(rings: list[Array]) -> tuple[list[int], list[list[tuple[int, int]]]]:
    """For each ring, the point where its bridge arrives, and the (point, ring) bridges that leave it."""
    strides = [-(-len(ring) // _SAMPLES) for ring in rings]
    samples = [
        ring[::stride].copy().view(np.complex128)[:, 0] for ring, stride in zip(rings, strides, strict=True)
    ]
    if len(rings) > _MOST_IN_TREE:
        return [0] * len(rings), _snake(rings)
    points = np.concatenate(samples)
    counts = [len(sample) for sample in samples]
    owner = np.repeat(np.arange(len(rings)), counts)
    starts = np.cumsum(counts) - counts
    entries = [0] * len(rings)
    branches: list[list[tuple[int, int]]] = [[] for _ in rings]
    gap = np.full(len(points), np.inf)
    nearest = np.zeros(len(points), int)
    waiting, joined = np.arange(len(points)), 0
    for _ in rings[1:]:  # Prim's algorithm
        waiting = waiting[owner[waiting] != joined]
        distances = np.abs(points[waiting, None] - samples[joined])
        closer = distances.min(axis=1) < gap[waiting]
        gap[waiting[closer]] = distances[closer].min(axis=1)
        nearest[waiting[closer]] = starts[joined] + distances[closer].argmin(axis=1)
        point = waiting[gap[waiting].argmin()]
        joined, parent = int(owner[point]), owner[nearest[point]]
        entries[joined] = int(point - starts[joined]) * strides[joined]
        branches[parent].append((int(nearest[point] - starts[parent]) * strides[parent], joined))
    return entries, branches


def _snake(rings: list[Array]) -> list[list[tuple[int, int]]]:
    """Bridges from ring to ring, to and fro across the image: longer than a tree's, but found at once."""
    x, y = np.array([ring[0] for ring in rings]).T
    band = y // 32
    order = np.lexsort((np.where(band % 2, -x, x), band)).tolist()
    first = order.index(0)
    branches: list[list[tuple[int, int]]] = [[] for _ in rings]
    for parent, child in chain(pairwise(order[first:]), pairwise(order[first::-1])):
        branches[parent].append((0, child))
    return branches


def _pieces_overlap(rings: list[Array], size_wh: tuple[int, int]) -> bool:
    """Whether the even-odd rule would cut a hole where pieces lie on each other."""
    singles = [ring.astype(np.float32) for ring in rings]
    boxes = sorted((cv2.boundingRect(ring), index) for index, ring in enumerate(singles))
    for place, ((left, top, width, height), first) in enumerate(boxes):
        for (other_left, other_top, _, other_height), second in map(
            boxes.__getitem__, range(place + 1, len(boxes))
        ):
            if other_left >= left + width:
                break
            near = other_top < top + height and top < other_top + other_height
            hulls = (cv2.convexHull(singles[index]) for index in (first, second))
            if near and cv2.intersectConvexConvex(next(hulls), next(hulls))[0] > 1:
                pair = rings[first], rings[second]
                apart = sum(Outline((ring,)).window_mask(size_wh)[0].sum() for ring in pair)
                if apart > Outline(pair).window_mask(size_wh)[0].sum():
                    return True
    return False


def split_ring(ring: Array, label: str) -> Outline:
    """The pieces and holes of a ring: an edge that is walked both ways is a bridge."""
    points = np.ascontiguousarray(ring).view(np.complex128)[:, 0].tolist()
    loops: list[list[complex]] = []
    path: list[complex] = []
    place: dict[tuple[complex, complex], int] = {}
    for point in (*points, points[0]):
        if path and point == path[-1]:
            continue
        start = place.get((point, path[-1])) if path else None
        if start is not None and path[start : start + 2] == [point, path[-1]] and len(path) - start > 4:
            loops.append(path[start + 1 : -1])
            del path[start + 1 :]
            continue
        if path:
            place[path[-1], point] = len(path) - 1
        path.append(point)
    rings = [np.array(loop).view(np.float64).reshape(-1, 2) for loop in (path[:-1], *loops[::-1])]
    areas = [ring_area_px(each) for each in rings]
    if not loops or min(map(abs, areas)) < 1e-6:  # a line walked both ways is a twig, not a bridge
        return Outline((ring,), label)
    hollow = _inside_odd_number(rings, areas)
    return Outline(
        tuple(each for each, hole in zip(rings, hollow, strict=True) if not hole),
        label,
        tuple(each for each, hole in zip(rings, hollow, strict=True) if hole),
    )


def _inside_odd_number(rings: list[Array], areas: list[float]) -> list[bool]:
    boxes = np.array([(*ring.min(axis=0), *-ring.max(axis=0)) for ring in rings])
    sizes = np.abs(areas)
    hollow = []
    for index, ring in enumerate(rings):
        around = np.flatnonzero((boxes <= boxes[index]).all(axis=1) & (sizes > sizes[index]))
        hollow.append(sum(_contains(rings[other], ring) for other in around) % 2 == 1)
    return hollow


def _contains(outer: Array, inner: Array) -> bool:
    """Asks at the middles of edges, since a hole may touch its ring at corners."""
    middles = ((inner + np.roll(inner, 1, axis=0)) / 2)[:: -(-len(inner) // 8)]
    contour = outer.astype(np.float32)
    return sum(cv2.pointPolygonTest(contour, middle, False) for middle in middles.tolist()) > 0

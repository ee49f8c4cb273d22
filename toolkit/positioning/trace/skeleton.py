"""Rough paths through the middle of a shape on a grid: its longest thick run first, then its forks."""

import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.jit import kernel

MAX_PATHS = 24


@kernel
def _neighbours(cells: Array, height: int, width: int) -> Array:
    """(n, 8) indices of each cell's neighbours, the four sides first; -1 outside the shape."""
    index = np.zeros((height + 2, width + 2), np.int32)
    for i in range(len(cells)):
        index[cells[i, 1] + 1, cells[i, 0] + 1] = i + 1
    across, down = (0, 2, 1, 1, 0, 2, 0, 2), (1, 1, 0, 2, 0, 0, 2, 2)
    around = np.empty((len(cells), 8), np.int32)
    for i in range(len(cells)):
        for k in range(8):
            around[i, k] = index[cells[i, 1] + down[k], cells[i, 0] + across[k]] - 1
    return around


@kernel
def _spread(around: Array, toll: Array, worth: Array, cost: Array) -> tuple[Array, Array]:
    """Lowers `cost`, in place, to that of the cheapest way from the cells where it is finite.

    Gives each cell's predecessor, and the `worth` gathered on its way.
    """
    count = len(cost)
    before, gathered = np.full(count, -1, np.int32), np.zeros(count)
    queue, waiting = np.empty(count + 1, np.int32), np.zeros(count, np.bool_)
    head = tail = 0
    for i in range(count):
        if cost[i] < np.inf:
            queue[tail], waiting[i] = i, True
            tail += 1
    while head != tail:
        i = queue[head]
        head = head + 1 if head < count else 0
        waiting[i] = False
        for k in range(8):
            j, step = around[i, k], 1.0 if k < 4 else 1.414
            if j >= 0 and cost[i] + step * toll[j] < cost[j] - 1e-9:
                cost[j], before[j] = cost[i] + step * toll[j], i
                gathered[j] = gathered[i] + step * worth[j]
                if not waiting[j]:
                    queue[tail], waiting[j] = j, True
                    tail = tail + 1 if tail < count else 0
    return before, gathered


@kernel
def _walk_back(before: Array, end: int) -> Array:
    path = np.empty(len(before), np.int32)
    first = len(before)
    while end >= 0:
        first -= 1
        path[first] = end
        end = before[end]
    return path[first:]


def find_paths(cells: Array, grid_hw: tuple[int, ...]) -> list[tuple[Array, Array, bool]]:
    """For (n, 2) cells: each path's cells, their distance from the border, and whether it is a fork."""
    around = _neighbours(cells, *grid_hw)
    ones = np.ones(len(cells))
    inset = np.where(around[:, :4].min(axis=1) < 0, 0.5, np.inf)
    _spread(around, ones, ones, inset)
    toll, worth = 1 / (inset + 0.5) ** 2, inset**2 + 0.5

    def spread(starts: Array | int, tolls: Array, gains: Array) -> tuple[Array, Array, Array]:
        cost = np.full(len(cells), np.inf)
        cost[starts] = 0
        return cost, *_spread(around, tolls, gains, cost)

    paths: list[tuple[Array, Array, bool]] = []
    left = inset.copy()
    while left.any() and len(paths) < MAX_PATHS:
        cost, _, gathered = spread(int(left.argmax()), toll, worth)
        left[np.isfinite(cost)] = 0
        start = int(np.where(np.isfinite(cost), gathered, -1).argmax())
        _, before, gathered = spread(start, toll, worth)
        main = known = _walk_back(before, int(gathered.argmax()) if gathered.any() else start)
        forks: list[Array] = []
        while len(paths) + len(forks) < MAX_PATHS:
            _, _, away = spread(known, ones, ones)
            tip = int(away.argmax())
            if away[tip] < 8:
                break
            fork = _walk_back(spread(known, toll, ones)[1], tip)
            if away[tip] < 2 * inset[fork[0]] + 6:
                break
            known = np.concatenate([known, fork])
            main, fork = _straighter(main, fork, cells, inset)
            forks.append(fork)
        paths += [(cells[path], inset[path], path is not main) for path in (main, *forks)]
    return paths


def _straighter(main: Array, fork: Array, cells: Array, inset: Array) -> tuple[Array, Array]:
    """The main path and the fork, exchanging an arm if that runs on straighter and no thinner."""
    (joints,) = np.nonzero(main == fork[0])
    if not len(joints) or not 3 < joints[0] < len(main) - 4:
        return main, fork
    arms = main[joints[0] :: -1], main[joints[0] :], fork
    chords = np.array([cells[arm[:16][-1]] - cells[arm[0]] for arm in arms], float)
    chords /= np.linalg.norm(chords, axis=1, keepdims=True) + 1e-9
    stay = int(chords[1] @ chords[2] < chords[0] @ chords[2])
    turn_gain = chords[0] @ chords[1] - chords[stay] @ chords[2]
    if turn_gain > 0.2 and inset[fork].mean() > 0.8 * inset[arms[1 - stay]].mean():
        return np.concatenate([arms[stay][::-1], fork[1:]]), arms[1 - stay]
    return main, fork

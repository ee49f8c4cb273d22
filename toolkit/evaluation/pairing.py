"""Which found outline is which labelled branch."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from toolkit.annotations.outline import Outline
from toolkit.base.arrays import Array

SLACK_PX = 3  # masks are widened by this: one pixel's shift would halve a twig's plain overlap
MIN_OVERLAP = 0.3


@dataclass(frozen=True, eq=False)
class _Patch:
    mask: Array
    left: int
    top: int
    area: int

    @classmethod
    def of(cls, outline: Outline, size_wh: tuple[int, int]) -> "_Patch":
        window, (left, top) = outline.window_mask(size_wh)
        mask = cv2.dilate(np.pad(window, SLACK_PX).view(np.uint8), np.ones((2 * SLACK_PX + 1,) * 2, np.uint8))
        return cls(mask, left, top, int(np.count_nonzero(mask)))

    def part_under(self, other: "_Patch") -> Array:
        x, y = other.left - self.left, other.top - self.top
        height, width = other.mask.shape
        return self.mask[max(y, 0) : max(y + height, 0), max(x, 0) : max(x + width, 0)]

    def shared(self, other: "_Patch") -> int:
        mine = self.part_under(other)
        return int(np.count_nonzero(mine & other.part_under(self))) if mine.size else 0


def pair_outlines(
    labelled: Sequence[Outline], found: Sequence[Outline], size_wh: tuple[int, int]
) -> tuple[dict[int, int], list[int]]:
    """Labelled index to found index, best overlap first, and the found ones that are false.

    An outline that lies mostly on a crowd region is neither.
    """
    truths, guesses = ([_Patch.of(outline, size_wh) for outline in group] for group in (labelled, found))
    candidates, excused = [], set()
    for i, truth in enumerate(truths):
        for j, guess in enumerate(guesses):
            shared = truth.shared(guess)
            if labelled[i].crowd:
                excused |= {j} if 2 * shared > guess.area else set()
            elif (overlap := shared / max(truth.area + guess.area - shared, 1)) >= MIN_OVERLAP:
                candidates.append((-overlap, i, j))
    pairs: dict[int, int] = {}
    for _, i, j in sorted(candidates):
        if i not in pairs and j not in pairs.values():
            pairs[i] = j
    return pairs, sorted(set(range(len(found))) - set(pairs.values()) - excused)

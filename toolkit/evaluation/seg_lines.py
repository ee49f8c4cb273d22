"""Centre-line scores, which forgive a thin mask the pixel of width that IoU punishes."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any

import cv2
import numpy as np
from pycocotools import mask as coco_mask

from toolkit.annotations.outline import Outline
from toolkit.base.arrays import Array
from toolkit.datasets.references import centre_line_px

TOLERANCE_PX = 2

Rles = Sequence[dict[str, Any]]


@dataclass(frozen=True)
class LineCounts:
    """Centre-line pixels of each side, and how many of them lie on the other side's masks."""

    labelled: int = 0
    recalled: int = 0
    predicted: int = 0
    right: int = 0

    def __add__(self, other: "LineCounts") -> "LineCounts":
        return LineCounts(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def recall(self) -> float | None:
        return 100 * self.recalled / self.labelled if self.labelled else None

    @property
    def precision(self) -> float | None:
        return 100 * self.right / self.predicted if self.predicted else None

    @property
    def f1(self) -> float | None:
        if not self.recall or not self.precision:
            return None if self.recall is None else 0.0
        return 2 * self.recall * self.precision / (self.recall + self.precision)


def count_centre_lines(labelled: Rles, predicted: Rles, ignored: Rles) -> LineCounts:
    """One image's counts. A predicted line that lies only on `ignored` masks is neither right nor wrong."""
    if not labelled and not predicted:
        return LineCounts()
    size_hw = [*labelled, *predicted][0]["size"]
    on_labelled, on_predicted, on_ignored = (_near(rles, size_hw) for rles in (labelled, predicted, ignored))
    true_lines, lines = _centre_lines(labelled, size_hw), _centre_lines(predicted, size_hw)
    lines &= on_labelled | ~on_ignored
    return LineCounts(
        *(int(m.sum()) for m in (true_lines, true_lines & on_predicted, lines, lines & on_labelled))
    )


def _near(rles: Rles, size_hw: Sequence[int]) -> Array:
    if not rles:
        return np.zeros(size_hw, bool)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * TOLERANCE_PX + 1,) * 2)
    return cv2.dilate(np.ascontiguousarray(coco_mask.decode(coco_mask.merge(list(rles)))), disc) > 0


def _centre_lines(rles: Rles, size_hw: Sequence[int]) -> Array:
    lines = np.zeros(size_hw, bool)
    for rle in rles:
        outline = Outline.from_mask(coco_mask.decode(rle))
        x, y = centre_line_px(outline, (size_hw[1], size_hw[0])).T
        lines[y, x] = True
    return lines

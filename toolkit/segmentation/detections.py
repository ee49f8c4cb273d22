"""Box-based models' own output, and the segmentor that turns it into outlines."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from pycocotools import mask as coco_mask

from toolkit.annotations.outline import BRANCH, CLASSES, Outline
from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError

DEFAULT_MIN_SCORE = 0.25
MAX_DETECTIONS = 100
OVERLAP_IOU = 0.7  # of two boxes of one class that overlap more, YOLO keeps the better


@dataclass(frozen=True)
class Detection:
    """One instance as COCO scores it. `rle` is its mask at the image's full size."""

    label: str
    score: float
    box_xywh_px: Sequence[float]
    rle: dict[str, Any]


@runtime_checkable
class Detector(Protocol):
    """A model with classes and boxes of its own."""

    @property
    def classes(self) -> Sequence[str]:
        """Every label that it can give."""
        ...

    def detect(self, image_rgb: Array) -> list[Detection]:
        """Instances in the (H, W, 3) image, best first."""
        ...


class DetectorSegmentor:
    """A detector's branches and trunks as outlines."""

    def __init__(self, detector: Detector, weights: Path) -> None:
        if BRANCH not in detector.classes:
            raise ToolkitError(
                f"{weights} has no class '{BRANCH}' (it has {', '.join(detector.classes[:6])}"
                f"{', ...' * (len(detector.classes) > 6)}). "
                f"Fine-tune it with `bt train seg --model NAME --weights {weights}`."
            )
        self.detector = detector

    def __call__(self, image_rgb: Array) -> list[Outline]:
        """Outlines with their holes and every separate piece."""
        return [
            Outline.from_mask(
                coco_mask.decode(found.rle) > 0,
                label=found.label,
                score=found.score,
                model_labelled=True,
            )
            for found in self.detector.detect(image_rgb)
            if found.label in CLASSES and coco_mask.area(found.rle) > 0
        ]

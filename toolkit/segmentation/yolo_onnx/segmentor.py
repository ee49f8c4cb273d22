"""What goes before and after an exported YOLO network: fitting the image, suppression, and masks."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
from pycocotools import mask as coco_mask
from pydantic import BaseModel, Field, Json

from toolkit.base import files
from toolkit.base.arrays import Array
from toolkit.base.onnx import open_session
from toolkit.segmentation.detections import (
    DEFAULT_MIN_SCORE,
    MAX_DETECTIONS,
    OVERLAP_IOU,
    Detection,
    DetectorSegmentor,
)

INPUT = "image_rgb"
PAD_VALUE = 114


class YoloCard(BaseModel):
    """The metadata that an exported file must have."""

    classes: Annotated[Json[list[str]], Field(alias="bt.classes")]
    long_side_px: int = Field(alias="bt.long_side_px", ge=32, le=8192)
    multiple: int = Field(alias="bt.multiple", ge=1, le=1024)


@dataclass(frozen=True)
class Fitted:
    """An image as the network takes it, (1, 3, H, W), and where in that the picture lies."""

    planes: Array
    corner_px: Array
    size_wh: Array

    @classmethod
    def of(cls, image_rgb: Array, card: YoloCard) -> "Fitted":
        """Scaled to the long side, and padded evenly to the next multiples."""
        given_wh = np.array(image_rgb.shape[1::-1])
        size_wh = np.maximum(np.rint(given_wh * (card.long_side_px / given_wh.max())), 1).astype(int)
        spare_px = -size_wh % card.multiple
        (left, top), (right, bottom) = spare_px // 2, spare_px - spare_px // 2
        padding = (top, bottom), (left, right), (0, 0)
        padded = np.pad(cv2.resize(image_rgb, size_wh.tolist()), padding, constant_values=PAD_VALUE)
        return cls(padded.transpose(2, 0, 1)[None].astype(np.float32, "C"), spare_px // 2, size_wh)


class OnnxYoloDetector:
    """Gives the instances of the checkpoint that it was exported from."""

    def __init__(self, weights: Path, min_score: float | None) -> None:
        self._session = open_session(weights)
        self._card = files.validate(self._session.metadata, YoloCard, f"The metadata of {weights}")
        self._min_score = DEFAULT_MIN_SCORE if min_score is None else min_score
        self.classes = self._card.classes

    def detect(self, image_rgb: Array) -> list[Detection]:
        """Instances in the (H, W, 3) image, best first."""
        fitted = Fitted.of(image_rgb, self._card)
        candidates, prototypes = self._session.run({INPUT: fitted.planes})
        return decode(candidates, prototypes, fitted, image_rgb.shape[1::-1], self.classes, self._min_score)


def decode(
    candidates: Array,
    prototypes: Array,
    fitted: Fitted,
    size_wh: tuple[int, ...],
    classes: list[str],
    min_score: float,
) -> list[Detection]:
    """The instances in an image of `size_wh`.

    candidates: (1, 4 + classes + k, n): a box's centre and size, scores, and weights for the (1, k, h, w)
    prototypes.
    """
    centres, sides, scores, weights = np.split(candidates[0].T, [2, 4, 4 + len(classes)], axis=1)
    labels, scores = scores.argmax(1), scores.max(1)
    boxes = np.hstack([centres - sides / 2, sides])
    kept = cv2.dnn.NMSBoxesBatched(boxes, scores, labels.astype(np.int32), min_score, OVERLAP_IOU)
    (left, top), (width, height) = fitted.corner_px, fitted.size_wh
    found = []
    for index in kept[:MAX_DETECTIONS]:
        corners = centres[index] + np.outer((-0.5, 0.5), sides[index])
        low, high = np.clip((corners - fitted.corner_px) * size_wh / fitted.size_wh, 0, size_wh)
        logits = np.tensordot(weights[index], prototypes[0], 1)
        # Enlarge only as far as it takes for the picture's edges to fall between pixels.
        stride = fitted.planes.shape[3] // logits.shape[1]
        step = math.gcd(stride, left, top, width, height)
        logits = cv2.resize(logits, None, fx=stride // step, fy=stride // step)
        logits = logits[top // step : (top + height) // step, left // step : (left + width) // step]
        (x0, y0), (x1, y1) = np.ceil([low, high]).astype(int)
        mask = np.zeros(size_wh[::-1], np.uint8, "F")
        mask[y0:y1, x0:x1] = cv2.resize(logits, size_wh)[y0:y1, x0:x1] > 0
        box_xywh_px = [*low.tolist(), *(high - low).tolist()]
        found.append(
            Detection(classes[labels[index]], float(scores[index]), box_xywh_px, coco_mask.encode(mask))
        )
    return found


def load(weights: Path, min_score: float | None) -> DetectorSegmentor:
    """The segmentor in an exported file."""
    return DetectorSegmentor(OnnxYoloDetector(weights, min_score), weights)


def load_detector(weights: Path, min_score: float | None, _coco_name: str | None) -> OnnxYoloDetector:
    """The model with its own classes."""
    return OnnxYoloDetector(weights, min_score)

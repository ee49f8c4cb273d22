"""What Mask R-CNN's mask grid alone costs: the labels themselves, sent through that grid."""

from dataclasses import replace

import cv2
import numpy as np
from pycocotools import mask as coco_mask

from toolkit.annotations.labelset import LabelledImage
from toolkit.base.arrays import Array
from toolkit.evaluation.seg import as_detection
from toolkit.segmentation.detections import Detection


def through_grid(window: Array, cells: int) -> Array:
    """A mask cut to its box, as a head that hits its `cells` x `cells` training target would paste it."""
    height, width = window.shape
    # One axis at a time: OpenCV averages areas only if both shrink.
    across = cv2.resize(window.astype(np.float32), (cells, height), interpolation=cv2.INTER_AREA)
    target = cv2.resize(across, (cells, cells), interpolation=cv2.INTER_AREA) >= 0.5
    return cv2.resize(target.astype(np.float32), (width, height), interpolation=cv2.INTER_LINEAR) >= 0.5


def perfect_detections(image: LabelledImage, cells: int) -> list[Detection]:
    """Each outline with its exact box and its gridded mask, the most faithful ranked first."""
    detections = []
    for outline in image.outlines:
        window, (left, top) = outline.window_mask(image.size_wh)
        if outline.crowd or not window.any():
            continue
        pasted = through_grid(window, cells)
        mask = np.zeros(image.size_wh[::-1], np.uint8, order="F")
        mask[top : top + window.shape[0], left : left + window.shape[1]] = pasted
        overlap = float((pasted & window).sum() / (pasted | window).sum())
        exact = as_detection(outline, image.size_wh)
        detections.append(replace(exact, score=(1 + overlap) / 2, rle=coco_mask.encode(mask)))
    return detections

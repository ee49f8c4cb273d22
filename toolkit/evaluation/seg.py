"""One scorer for every segmentor: pycocotools at full resolution, and what it misses about thin wood."""

import contextlib
import io
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import cv2
import numpy as np
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from toolkit.annotations.labelset import LabelledImage, LabelSet
from toolkit.annotations.outline import BRANCH, Outline
from toolkit.base.arrays import Array
from toolkit.base.console import track
from toolkit.base.errors import ToolkitError
from toolkit.base.images import read_image
from toolkit.evaluation.seg_lines import LineCounts, count_centre_lines
from toolkit.segmentation.detections import DEFAULT_MIN_SCORE, Detection, Detector, DetectorSegmentor
from toolkit.segmentation.segmentor import Segmentor

SCORING_MIN_SCORE = 0.001  # average precision needs the unsure instances too
WIDTH_BANDS_PX = {
    f"{low}-{high}" if math.isfinite(high) else f"{low}+": (low, high)
    for low, high in pairwise((0, 8, 16, 32, math.inf))
}


@dataclass(frozen=True)
class SegScores:
    """Scores from 0 to 100; None where the labels hold nothing to score.

    `*_map` is mAP50-95 over the labelled classes. Widths and centre lines are of branches alone.
    """

    images: int
    instances: int
    box_map: float | None
    box_map50: float | None
    mask_map: float | None
    mask_map50: float | None
    mask_map_by_class: dict[str, float | None]
    mask_map_by_width_px: dict[str, float | None]
    centre_line_recall: float | None
    centre_line_precision: float | None
    centre_line_f1: float | None


def as_detection(outline: Outline, size_wh: tuple[int, int]) -> Detection:
    """The outline with its bounding box, cut to the image."""
    left, top, right, bottom = np.clip(outline.bounds_px, 0, size_wh * 2).tolist()
    score = 1.0 if outline.score is None else outline.score
    return Detection(outline.label, score, (left, top, right - left, bottom - top), outline.rle(size_wh))


def labelled_pixels(image: LabelledImage) -> Array:
    """The image that the outlines were drawn on."""
    if image.path is None:
        raise ToolkitError(f"The image {image.name} was not found: give its folder with --images.")
    pixels = read_image(image.path)
    if pixels.shape[1::-1] != tuple(image.size_wh):
        raise ToolkitError(
            f"{image.path} is {pixels.shape[1]}x{pixels.shape[0]}, but its labels were drawn at "
            f"{image.size_wh[0]}x{image.size_wh[1]}: give the images that were labelled."
        )
    return pixels


def score_segmentor(segmentor: Segmentor | Detector, labelset: LabelSet) -> SegScores:
    """Runs it on each image. Build it with `SCORING_MIN_SCORE`. A model with boxes is scored on its own."""
    model = segmentor.detector if isinstance(segmentor, DetectorSegmentor) else segmentor

    def predict(image: LabelledImage) -> list[Detection]:
        pixels = labelled_pixels(image)
        if isinstance(model, Detector):
            return model.detect(pixels)
        return [as_detection(outline, image.size_wh) for outline in model(pixels)]

    return score_detections(predict, labelset)


def score_detections(
    predict: Callable[[LabelledImage], Sequence[Detection]], labelset: LabelSet
) -> SegScores:
    """Scores what `predict` gives for each image. Classes that the labels never use are passed over."""
    classes = sorted({outline.label for image in labelset.images for outline in image.outlines})
    truths: list[dict[str, Any]] = []
    guesses: list[dict[str, Any]] = []
    lines = LineCounts()
    for number, image in enumerate(track(labelset.images, "Scoring"), 1):
        labelled = [(as_detection(outline, image.size_wh), outline.crowd) for outline in image.outlines]
        labelled = [(truth, crowd) for truth, crowd in labelled if coco_mask.area(truth.rle) > 0]
        found = [guess for guess in predict(image) if guess.label in classes]
        truths += [_annotation(truth, number, classes, crowd) for truth, crowd in labelled]
        guesses += [_annotation(guess, number, classes, False) for guess in found]
        if BRANCH in classes:
            lines += count_centre_lines(
                [truth.rle for truth, crowd in labelled if truth.label == BRANCH and not crowd],
                [guess.rle for guess in found if guess.label == BRANCH and guess.score >= DEFAULT_MIN_SCORE],
                [truth.rle for truth, crowd in labelled if crowd],
            )
    instances = sum(not truth["iscrowd"] for truth in truths)
    if not instances:
        raise ToolkitError(
            "These images have no outlines to score against: label some, or give another --split."
        )

    boxes, masks = (_precision(truths, guesses, labelset, len(classes), kind) for kind in ("bbox", "segm"))
    branch = [index for index, label in enumerate(classes) if label == BRANCH]
    return SegScores(
        images=len(labelset.images),
        instances=instances,
        box_map=_mean(boxes[..., 0]),
        box_map50=_mean(boxes[0, ..., 0]),
        mask_map=_mean(masks[..., 0]),
        mask_map50=_mean(masks[0, ..., 0]),
        mask_map_by_class={label: _mean(masks[:, :, index, 0]) for index, label in enumerate(classes)},
        mask_map_by_width_px={
            band: _mean(masks[:, :, branch, n]) for n, band in enumerate(WIDTH_BANDS_PX, 1)
        },
        centre_line_recall=lines.recall,
        centre_line_precision=lines.precision,
        centre_line_f1=lines.f1,
    )


def mask_width_px(mask: Array) -> float:
    """The mean width of a band: that of the rectangle with the mask's area and perimeter."""
    x, y, width, height = cv2.boundingRect(mask)
    if not width:
        return 0.0
    window = np.ascontiguousarray(mask[y : y + height, x : x + width])
    contours, _ = cv2.findContours(window, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    # Contours join the centres of border pixels, which is 4 px short of the way round their edges.
    half_perimeter = sum(cv2.arcLength(contour, True) + 4 for contour in contours) / 2
    area = cv2.countNonZero(window)
    length = (half_perimeter + math.sqrt(max(half_perimeter**2 - 4 * area, 0))) / 2
    return area / length


def _annotation(detection: Detection, image_id: int, classes: list[str], crowd: bool) -> dict[str, Any]:
    # pycocotools sorts instances into bands by "area"; given the width, it sorts them by that.
    width_px = mask_width_px(coco_mask.decode(detection.rle).T) if detection.label == BRANCH else 0.0
    return {
        "image_id": image_id,
        "category_id": classes.index(detection.label),
        "segmentation": detection.rle,
        "bbox": list(detection.box_xywh_px),
        "score": detection.score,
        "area": width_px,
        "iscrowd": int(crowd),
    }


def _precision(
    truths: list[dict[str, Any]], guesses: list[dict[str, Any]], labelset: LabelSet, classes: int, kind: str
) -> Array:
    """(IoU threshold, recall, class, width band), with all widths first and -1 where nothing is labelled."""
    sizes = [image.size_wh for image in labelset.images]

    def indexed(annotations: list[dict[str, Any]]) -> COCO:
        coco = COCO()
        coco.dataset = {
            "images": [{"id": n, "width": w, "height": h} for n, (w, h) in enumerate(sizes, 1)],
            "categories": [{"id": index} for index in range(classes)],
            "annotations": [annotation | {"id": n} for n, annotation in enumerate(annotations, 1)],
        }
        coco.createIndex()
        return coco

    with contextlib.redirect_stdout(io.StringIO()):
        scorer = COCOeval(indexed(truths), indexed(guesses), kind)
        # Its bands include both ends.
        bands = [(low, high - 1e-9) for low, high in WIDTH_BANDS_PX.values()] if kind == "segm" else []
        scorer.params.areaRng = [(0, math.inf), *bands]
        scorer.params.maxDets = scorer.params.maxDets[-1:]
        scorer.evaluate()
        scorer.accumulate()
    return scorer.eval["precision"][..., 0]


def _mean(precision: Array) -> float | None:
    known = precision[precision >= 0]
    return 100 * float(known.mean()) if known.size else None

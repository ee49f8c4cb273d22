"""YOLO prediction, with masks at the image's own resolution."""

from pathlib import Path

import numpy as np
from pycocotools import mask as coco_mask

from toolkit.base.arrays import Array
from toolkit.segmentation.detections import (
    DEFAULT_MIN_SCORE,
    MAX_DETECTIONS,
    OVERLAP_IOU,
    Detection,
    DetectorSegmentor,
)
from toolkit.segmentation.downloads import fetch_weights
from toolkit.segmentation.yolo import library

_COCO_SIZE_PX = 640
_RELEASE_URL = "https://github.com/ultralytics/assets/releases/download/v8.4.0"


class YoloDetector:
    """A checkpoint run at the size it was trained at, on the GPU if there is one."""

    def __init__(self, weights: Path, min_score: float | None) -> None:
        checkpoint = library.read_checkpoint(weights)
        import torch

        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        network = checkpoint["model"]
        if getattr(network, "end2end", False):
            network.end2end = False  # the head with suppression, which Ultralytics uses by default too
        self.network = network.fuse(verbose=False).eval().to(self._device)
        self.size_px = checkpoint.get("train_args", {}).get("imgsz", _COCO_SIZE_PX)
        self._min_score = DEFAULT_MIN_SCORE if min_score is None else min_score
        self.classes = [str(network.names[index]) for index in range(len(network.names))]

    def detect(self, image_rgb: Array) -> list[Detection]:
        """Instances in the (H, W, 3) image, best first."""
        import torch
        from ultralytics.data.augment import LetterBox
        from ultralytics.utils import nms, ops

        size_hw = image_rgb.shape[:2]
        padded = LetterBox(self.size_px, auto=True, stride=int(self.network.stride.max()))(image=image_rgb)
        with torch.inference_mode():
            batch = (
                torch.tensor(np.ascontiguousarray(padded), device=self._device).permute(2, 0, 1)[None] / 255
            )
            (candidates, prototypes), _ = self.network(batch)
            (rows,) = nms.non_max_suppression(
                candidates, self._min_score, OVERLAP_IOU, max_det=MAX_DETECTIONS, nc=len(self.classes)
            )
            boxes = ops.scale_boxes(padded.shape[:2], rows[:, :4], size_hw)
            masks = ops.process_mask_native(prototypes[0], rows[:, 6:], boxes, size_hw).cpu().numpy()
        return [
            Detection(self.classes[int(label)], score, box, coco_mask.encode(np.asfortranarray(mask)))
            for (score, label), box, mask in zip(
                rows[:, 4:6].tolist(), ops.xyxy2ltwh(boxes).tolist(), masks, strict=True
            )
        ]


def load(weights: Path, min_score: float | None) -> DetectorSegmentor:
    """The segmentor in a checkpoint."""
    return DetectorSegmentor(YoloDetector(weights, min_score), weights)


def load_detector(weights: Path, min_score: float | None, _coco_name: str | None) -> YoloDetector:
    """The model with its own classes. A checkpoint holds its architecture, so it needs no name."""
    return YoloDetector(weights, min_score)


def coco_weights(name: str) -> Path:
    """Ultralytics' checkpoint of `name`, trained on COCO."""
    library.architecture(name)
    return fetch_weights(f"{_RELEASE_URL}/{name}-seg.pt")

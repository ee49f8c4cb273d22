"""Mask R-CNN prediction, by a worker that keeps the network loaded."""

from pathlib import Path

from toolkit.base.arrays import Array
from toolkit.segmentation.detections import DEFAULT_MIN_SCORE, Detection, DetectorSegmentor
from toolkit.segmentation.downloads import fetch_weights
from toolkit.segmentation.mask_rcnn.environment import Worker

_WORKER = "toolkit.segmentation.mask_rcnn.worker"


class MaskRcnnDetector:
    """Our own checkpoint, or the model zoo's for `coco_name`."""

    def __init__(self, weights: Path, min_score: float | None, coco_name: str | None = None) -> None:
        min_score = DEFAULT_MIN_SCORE if min_score is None else min_score
        self._worker = Worker(
            _WORKER, {"weights": str(weights), "min_score": min_score, "coco_name": coco_name}
        )
        self.classes: list[str] = self._worker.receive()["classes"]

    def detect(self, image_rgb: Array) -> list[Detection]:
        """Instances in the (H, W, 3) image, best first."""
        size_hw = list(image_rgb.shape[:2])
        self._worker.send({"size_hw": size_hw}, image_rgb.tobytes())
        return [
            Detection(self.classes[label], score, box, {"size": size_hw, "counts": counts})
            for label, score, box, counts in self._worker.receive()["detections"]
        ]


def coco_weights(name: str) -> Path:
    """The model zoo's checkpoint of `name`, trained on COCO."""
    worker = Worker(_WORKER, {"coco_name": name})
    return fetch_weights(worker.receive()["url"])


def load(weights: Path, min_score: float | None) -> DetectorSegmentor:
    """The segmentor in a checkpoint."""
    return DetectorSegmentor(MaskRcnnDetector(weights, min_score), weights)


load_detector = MaskRcnnDetector

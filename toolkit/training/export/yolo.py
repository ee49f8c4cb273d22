"""YOLO segmentation models, up to their candidates and mask prototypes."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from pycocotools import mask as coco_mask
from torch import Tensor, nn

from toolkit.base.arrays import Array
from toolkit.segmentation.detections import DEFAULT_MIN_SCORE
from toolkit.segmentation.models import YOLO
from toolkit.segmentation.yolo.segmentor import YoloDetector
from toolkit.segmentation.yolo_onnx.segmentor import INPUT, PAD_VALUE, Fitted, YoloCard, decode
from toolkit.training.export.changes import mask_changes
from toolkit.training.export.subject import Changes, Feed, Subject, described, pictures
from toolkit.training.tracing import trace


class _FromPixels(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image_rgb: Tensor) -> tuple[Tensor, Tensor]:
        return self.network(image_rgb / 255)[0]


def yolo(weights: Path, dataset: Path | None) -> Subject:
    detector = YoloDetector(weights, None)
    network, classes = detector.network.cpu().requires_grad_(False), detector.classes
    network.model[-1].dynamic = True  # its grid of anchors follows the image's size
    stride, whole = int(network.stride.max()), _FromPixels(network)
    example = {INPUT: torch.zeros(1, 3, 2 * stride, 3 * stride)}
    graph = described(
        trace(whole, example, ["candidates", "prototypes"], free_size=True),
        "yolo",
        Path(network.yaml.get("yaml_file", "yolo")).stem,
        classes=json.dumps(classes),
        long_side_px=detector.size_px,
        resize="bilinear to long_side_px",
        multiple=stride,
        pad=f"evenly on all sides, with {PAD_VALUE}",
        licence=YOLO.licence,
    )
    metadata = {entry.key: entry.value for entry in graph.metadata_props}
    card = YoloCard.model_validate(metadata)

    def masks(feed: Feed, outputs: Sequence[Array]) -> Array:
        """(classes, H, W): where each class is found."""
        height, width = feed[INPUT].shape[2:]
        fitted = Fitted(feed[INPUT], np.zeros(2, int), np.array([width, height]))
        found = np.zeros((len(classes), height, width), bool)
        for one in decode(outputs[0], outputs[1], fitted, (width, height), classes, DEFAULT_MIN_SCORE):
            found[classes.index(one.label)] |= coco_mask.decode(one.rle) > 0
        return found

    def changes(feed: Feed, wanted: Sequence[Array], got: Sequence[Array]) -> Changes:
        return {"masks": mask_changes(masks(feed, wanted), masks(feed, got))}

    views = pictures(dataset, card.long_side_px, stereo=False)
    feeds = ({INPUT: Fitted.of(left, card).planes} for (left,) in views)
    return Subject(metadata["bt.model"], whole, graph, feeds, changes, "--seg {}")

"""Answers images on standard input with detections. Runs under detectron2's Python."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from detectron2.data.transforms import ResizeShortestEdge
from detectron2.modeling import build_model
from pycocotools import mask as coco_mask

from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.segmentation.mask_rcnn import network
from toolkit.segmentation.mask_rcnn.messages import serve, tell


def main(request: dict[str, Any]) -> None:
    """Without "weights", tells where the COCO weights of "coco_name" are, and ends."""
    if "weights" not in request:
        tell(url=network.coco_url(request["coco_name"]))
        return
    path = Path(request["weights"])
    checkpoint = network.read_checkpoint(path)
    if name := request.get("coco_name"):
        checkpoint |= {"name": name, "classes": network.coco_classes(), "options": {}}
    if checkpoint.get("name") not in network.ZOO_CONFIGS:
        raise ToolkitError(
            f"{path} does not say which Mask R-CNN it holds. "
            f"Fine-tune it with `bt train seg --model NAME --weights {path}`."
        )
    threshold = {"MODEL.ROI_HEADS.SCORE_THRESH_TEST": request["min_score"]}
    config = network.build_config(checkpoint["name"], checkpoint["options"] | threshold)
    model = build_model(config).eval()
    network.load_weights(model, checkpoint.pop("model"), path)
    resize = ResizeShortestEdge(config.INPUT.MIN_SIZE_TEST, config.INPUT.MAX_SIZE_TEST)
    tell(classes=checkpoint["classes"])

    while header := sys.stdin.buffer.readline():
        height, width = json.loads(header)["size_hw"]
        image = np.frombuffer(sys.stdin.buffer.read(height * width * 3), np.uint8).reshape(height, width, 3)
        image = image[..., ::-1] if config.INPUT.FORMAT == "BGR" else image
        scaled = resize.get_transform(image).apply_image(np.ascontiguousarray(image))
        tell(detections=_detect(model, scaled, height, width))


def _detect(model: torch.nn.Module, scaled: Array, height: int, width: int) -> list[list[Any]]:
    """Class index, score, box (x, y, width, height) and run lengths, in the image before scaling."""
    with torch.inference_mode():
        (output,) = model(
            [{"image": torch.tensor(scaled).permute(2, 0, 1), "height": height, "width": width}]
        )
    found = output["instances"].to("cpu")
    return [
        [
            label,
            score,
            [x0, y0, x1 - x0, y1 - y0],
            coco_mask.encode(np.asfortranarray(mask))["counts"].decode(),
        ]
        for label, score, (x0, y0, x1, y1), mask in zip(
            found.pred_classes.tolist(),
            found.scores.tolist(),
            found.pred_boxes.tensor.tolist(),
            found.pred_masks.numpy().view(np.uint8),
            strict=True,
        )
    ]


if __name__ == "__main__":
    serve(main)

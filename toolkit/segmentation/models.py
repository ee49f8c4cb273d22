"""The table of segmentor names, and the family that loads and trains each."""

import re
from dataclasses import dataclass

from toolkit.base.errors import ToolkitError


@dataclass(frozen=True)
class Family:
    """Models that share a loader and a trainer.

    `toolkit.segmentation.<package>.segmentor.load` reads their weights and
    `toolkit.training.<package>.trainer.train` makes them.
    """

    package: str
    suffix: str
    licence: str
    weights_source: str

    @property
    def weights_name(self) -> str:
        """The file in a run folder that holds the checkpoint picked on the validation split."""
        return f"best{self.suffix}"


RIDGE = Family("ridge", ".onnx", "Apache-2.0", "shipped (simulator)")
YOLO = Family("yolo", ".pt", "AGPL-3.0", "Ultralytics (COCO)")
MASK_RCNN = Family("mask_rcnn", ".pth", "Apache-2.0; weights CC BY-SA 3.0", "detectron2 (COCO)")
FAMILIES = (RIDGE, YOLO, MASK_RCNN)
# These two are not trained by `bt train seg`. Their metadata tell their files from ridge's.
JOINT = Family("joint", ".onnx", "Apache-2.0", "shipped (simulator)")
YOLO_ONNX = Family("yolo_onnx", ".onnx", "AGPL-3.0", "bt export")
SHIPPED = {"ridge": RIDGE, "ridge-int8": RIDGE, "ridge-float": RIDGE, "joint": JOINT}


@dataclass(frozen=True)
class Model:
    """One architecture. `million_parameters` counts it with our two classes."""

    name: str
    family: Family
    million_parameters: float | None = None


DEFAULT_MODEL = "ridge"
MODELS = {
    model.name: model
    for model in (
        Model("ridge", RIDGE, 0.36),
        Model("yolov8n", YOLO, 3.3),
        Model("yolov8s", YOLO, 11.8),
        Model("yolov8m", YOLO, 27.2),
        Model("yolov8l", YOLO, 45.9),
        Model("yolov8x", YOLO, 71.8),
        Model("yolov9c", YOLO, 27.8),
        Model("yolov9e", YOLO, 60.5),
        Model("maskrcnn-r50-c4", MASK_RCNN, 35.1),
        Model("maskrcnn-r50-dc5", MASK_RCNN, 171.9),
        Model("maskrcnn-r50-fpn", MASK_RCNN, 43.9),
        Model("maskrcnn-r101-c4", MASK_RCNN, 54.0),
        Model("maskrcnn-r101-dc5", MASK_RCNN, 190.9),
        Model("maskrcnn-r101-fpn", MASK_RCNN, 62.9),
        Model("maskrcnn-x101-fpn", MASK_RCNN, 107.0),
    )
}

_YOLO_RELEASE = re.compile(r"yolov?\d+[a-z]")


def lookup_model(name: str) -> Model | None:
    """The model of that name, with or without Ultralytics' `-seg`, or None."""
    name = name.lower().removesuffix("-seg")
    if name not in MODELS and _YOLO_RELEASE.fullmatch(name):
        return Model(name, YOLO)
    return MODELS.get(name)


def find_model(name: str) -> Model:
    """The model of that name. A wrong name lists the right ones."""
    model = lookup_model(name)
    if name.lower() == JOINT.package:
        raise ToolkitError("joint learns disparity too, so it has its own command: `bt train joint`.")
    if model is None:
        raise ToolkitError(
            f"There is no model called '{name}'. Choose from {', '.join(MODELS)}, "
            "or a newer Ultralytics release such as yolo11n."
        )
    return model

"""The segmentor seam: one protocol, and one function that builds any model behind it."""

from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Protocol

from toolkit.annotations.outline import Outline
from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.base.onnx import int8_is_quicker, read_metadata
from toolkit.segmentation.detections import Detector
from toolkit.segmentation.models import (
    DEFAULT_MODEL,
    FAMILIES,
    JOINT,
    MASK_RCNN,
    RIDGE,
    SHIPPED,
    YOLO_ONNX,
    Family,
    lookup_model,
)
from toolkit.stereo.joint_layout import LONG_SIDE_KEY as JOINT_KEY


class Segmentor(Protocol):
    """Finds branches and trunks in one image."""

    def __call__(self, image_rgb: Array, /) -> list[Outline]:
        """Scored, model-labelled outlines in the pixels of the (H, W, 3) image."""
        ...


def build_segmentor(source: str | Path | None = None, *, min_score: float | None = None) -> Segmentor:
    """The segmentor in a run folder or weights file, or a shipped one by name. None is ridge.

    "ridge" is "ridge-int8" where that is quicker, and else "ridge-float".
    Outlines that score under `min_score` are dropped; None leaves the choice to the model.
    """
    if source in (None, DEFAULT_MODEL) and int8_is_quicker():
        source = "ridge-int8"
    family, weights = find_weights(source or DEFAULT_MODEL)
    return _module(family).load(weights, min_score)


def build_scorable(source: str | Path, min_score: float | None) -> tuple[Segmentor | Detector, Path]:
    """A model with whatever classes it has, and its weights file. A bare name gets its makers' weights."""
    named = None if str(source).lower() in SHIPPED or Path(source).exists() else lookup_model(str(source))
    family, weights = (named.family, None) if named else find_weights(source)
    module = _module(family)
    if weights and family in SHIPPED.values():
        return module.load(weights, min_score), weights
    coco_name = named.name if named else None
    weights = weights or module.coco_weights(coco_name)
    return module.load_detector(weights, min_score, coco_name), weights


def _module(family: Family) -> ModuleType:
    return import_module(f"toolkit.segmentation.{family.package}.segmentor")


def find_weights(source: str | Path) -> tuple[Family, Path]:
    """The weights file that a run folder, path or name stands for, and the family that reads it."""
    path, shipped = Path(source).expanduser(), SHIPPED.get(str(source).lower())
    if shipped and (isinstance(source, str) or not path.exists()):
        return shipped, _module(shipped).SHIPPED_WEIGHTS.with_stem(str(source).lower().removesuffix("-float"))
    family, weights = _by_suffix(path)
    if family is RIDGE:
        metadata = read_metadata(weights)
        family = JOINT if JOINT_KEY in metadata else YOLO_ONNX if metadata.get("bt.kind") == "yolo" else RIDGE
    return family, weights


def _by_suffix(path: Path) -> tuple[Family, Path]:
    if path.is_dir():
        for family in FAMILIES:
            if (path / family.weights_name).is_file():
                return family, path / family.weights_name
        names = ", ".join(family.weights_name for family in FAMILIES)
        raise ToolkitError(
            f"{path} holds no trained segmentor (one of {names}). "
            "Give a folder that `bt train seg` has finished, or a weights file."
        )
    if path.is_file():
        if path.suffix.lower() == ".pkl":  # as detectron2's model zoo saves them
            return MASK_RCNN, path
        for family in FAMILIES:
            if path.suffix.lower() == family.suffix:
                return family, path
        raise ToolkitError(
            f"{path} is not a weights file: give an .onnx of ours, YOLO's .pt, "
            "Mask R-CNN's .pth, or a run folder."
        )
    if (model := lookup_model(str(path))) and model.family is not RIDGE:
        raise ToolkitError(
            f"{model.name} knows no branches until it is trained. "
            f"Run `bt train seg --model {model.name}` and give the run folder that it prints."
        )
    raise ToolkitError(
        f"'{path}' is not a run folder, a weights file or a segmentor's name. "
        f"The shipped ones are {', '.join(SHIPPED)}; `bt models` lists those that can be trained."
    )

"""The segmentor seam: one protocol, and one function that builds any model behind it."""

from importlib import import_module
from pathlib import Path
from typing import Protocol

from toolkit.annotations.outline import Outline
from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.segmentation.models import DEFAULT_MODEL, FAMILIES, RIDGE, Family, lookup_model


class Segmentor(Protocol):
    """Finds branches and trunks in one image."""

    def __call__(self, image_rgb: Array, /) -> list[Outline]:
        """Scored, model-labelled outlines in the pixels of the (H, W, 3) image."""
        ...


def build_segmentor(source: str | Path | None = None, *, min_score: float | None = None) -> Segmentor:
    """The segmentor in a run folder or weights file, or the shipped one for None or its name.

    Outlines that score under `min_score` are dropped; None leaves the choice to the model.
    """
    if source is None or source == DEFAULT_MODEL:
        family, weights = RIDGE, None
    else:
        family, weights = find_weights(source)
    module = import_module(f"toolkit.segmentation.{family.package}.segmentor")
    segmentor: Segmentor = module.load(weights, min_score)
    return segmentor


def find_weights(source: str | Path) -> tuple[Family, Path]:
    """The weights file that a run folder or a path stands for, and the family that reads it."""
    path = Path(source).expanduser()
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
        for family in FAMILIES:
            if path.suffix.lower() == family.suffix:
                return family, path
        raise ToolkitError(
            f"{path} is not a weights file: give ridge's .onnx, YOLO's .pt, "
            "Mask R-CNN's .pth, or a run folder."
        )
    if (model := lookup_model(str(source))) and model.family is not RIDGE:
        raise ToolkitError(
            f"{model.name} knows no branches until it is trained. "
            f"Run `bt train seg --model {model.name}` and give the run folder that it prints."
        )
    raise ToolkitError(
        f"'{source}' is not a run folder, a weights file or a segmentor's name. "
        f"The shipped segmentor is '{DEFAULT_MODEL}'; `bt models` lists those that can be trained."
    )

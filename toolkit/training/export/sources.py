"""What kind of model a name, a run folder or a file stands for. No PyTorch is imported here."""

import json
import pickle
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from toolkit.base.errors import ToolkitError
from toolkit.base.onnx import read_metadata
from toolkit.occlusion import models as wood
from toolkit.segmentation import models as seg
from toolkit.segmentation.segmentor import find_weights
from toolkit.stereo.choice import Choice, parse_choice
from toolkit.stereo.joint_layout import LONG_SIDE_KEY as JOINT_KEY
from toolkit.stereo.matcher import MATCHERS
from toolkit.stereo.networks.spec import WEIGHTS_NAME
from toolkit.stereo.networks.table import NETWORKS

Kind = Literal["ridge", "joint", "yolo", "stereo", "wood"]
_RUN_FILES = WEIGHTS_NAME, *(family.weights_name for family in seg.FAMILIES)
_NO_MASK_RCNN = "Mask R-CNN cannot be exported: train ridge or a YOLO model for the drone."


@dataclass(frozen=True)
class Source:
    """`label` is a short name for it, and `choice.path` its weights file."""

    kind: Kind
    choice: Choice
    label: str


def find_source(text: str | Path) -> Source:
    name = str(text).lower()
    if isinstance(text, str) and name in (*seg.SHIPPED, wood.DEFAULT_MODEL):
        path = find_weights(name)[1] if name in seg.SHIPPED else wood.SHIPPED_WEIGHTS
        return Source(_kind(path), Choice(path), name)
    choice = parse_choice(text)
    path = choice.path
    if not path.exists():
        return _by_name(str(path))
    if path.is_dir():
        path = next((path / file for file in _RUN_FILES if (path / file).is_file()), path)
    if path.is_dir():
        raise ToolkitError(f"{path} holds no weights ({', '.join(_RUN_FILES)}): give a run of `bt train`.")
    kind = "stereo" if choice.name else _kind(path)
    if kind != "stereo" and choice.options:
        raise ToolkitError(f"Only stereo networks take options after their path: give {choice.path} alone.")
    label = path.resolve().parent.name if path.stem == "best" else path.stem
    return Source(kind, Choice(path, choice.name, choice.options), label)


def _by_name(name: str) -> Source:
    """A YOLO release with its makers' weights. Every other name needs training first."""
    model = seg.lookup_model(name)
    if model and model.family is seg.YOLO:
        from toolkit.segmentation.yolo.segmentor import coco_weights

        return Source("yolo", Choice(coco_weights(model.name)), f"{model.name}-coco")
    if model and model.family is seg.MASK_RCNN:
        raise ToolkitError(_NO_MASK_RCNN)
    if name.lower() in NETWORKS or name in wood.MODELS:
        checkpoint = f", or {name}:FILE for its authors' checkpoint" * (name.lower() in NETWORKS)
        raise ToolkitError(f"{name} has no weights here: give a run folder of `bt train`{checkpoint}.")
    if name.lower() in MATCHERS:
        raise ToolkitError(f"{name} is no network, and runs without PyTorch as it is.")
    shipped = f"{seg.RIDGE.package}, {seg.JOINT.package} and {wood.DEFAULT_MODEL}"
    raise ToolkitError(f"{name} does not exist: give a run folder, a weights file, or one of {shipped}.")


def _kind(path: Path) -> Kind:
    suffix = path.suffix.lower()
    if suffix == ".onnx":
        metadata = read_metadata(path)
        if metadata.get("bt.kind") in ("yolo", "stereo") or "bt.precision" in metadata:
            raise ToolkitError(f"{path} is exported already: give the run or weights that it came from.")
        return "wood" if wood.CARD_KEY in metadata else "joint" if JOINT_KEY in metadata else "ridge"
    if suffix == ".safetensors":
        return "wood" if json.dumps(wood.CARD_KEY).encode() in _start_of(path) else "stereo"
    if suffix == ".pkl" or path.name == seg.MASK_RCNN.weights_name:
        raise ToolkitError(_NO_MASK_RCNN)
    return "yolo" if suffix == ".pt" and _names_ultralytics(path) else "stereo"


def _start_of(path: Path) -> bytes:
    """Enough of a file to hold its header."""
    with path.open("rb") as file:
        return file.read(2**20)


def _names_ultralytics(path: Path) -> bool:
    """Whether a checkpoint's pickle, which is only read as bytes, is of a YOLO model. Damage is a yes."""
    if (start := _start_of(path)).startswith(pickle.PROTO):  # as PyTorch saved them before 1.6
        return b"ultralytics" in start
    try:
        with zipfile.ZipFile(path) as archive:
            name = next(name for name in archive.namelist() if name.endswith("data.pkl"))
            return b"ultralytics" in archive.open(name).read(2**20)
    except (zipfile.BadZipFile, StopIteration, zlib.error):
        return True

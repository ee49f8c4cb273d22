"""Building Mask R-CNN and reading its weights. Runs under detectron2's Python."""

import pickle
from pathlib import Path
from typing import Any

import torch
from detectron2 import model_zoo
from detectron2.config import CfgNode
from detectron2.data import MetadataCatalog

from toolkit.base.errors import ToolkitError

ZOO_CONFIGS = {
    "maskrcnn-r50-c4": "R_50_C4",
    "maskrcnn-r50-dc5": "R_50_DC5",
    "maskrcnn-r50-fpn": "R_50_FPN",
    "maskrcnn-r101-c4": "R_101_C4",
    "maskrcnn-r101-dc5": "R_101_DC5",
    "maskrcnn-r101-fpn": "R_101_FPN",
    "maskrcnn-x101-fpn": "X_101_32x8d_FPN",
}
_ARRAY_PARTS = {
    ("collections", "OrderedDict"),
    ("_codecs", "encode"),
    ("numpy", "ndarray"),
    ("numpy", "dtype"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy._core.numeric", "_frombuffer"),
}
# Predictors whose size follows the number of classes.
_CLASS_LAYERS = ("roi_heads.box_predictor.", "roi_heads.mask_head.predictor.")


class _ArrayUnpickler(pickle.Unpickler):
    """Reads the model zoo's dictionaries of arrays, and refuses anything else."""

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core")
        if (module, name) not in _ARRAY_PARTS:
            raise pickle.UnpicklingError(f"{module}.{name} is not part of an array")
        return super().find_class(module, name)


def _zoo_path(name: str) -> str:
    return f"COCO-InstanceSegmentation/mask_rcnn_{ZOO_CONFIGS[name]}_3x.yaml"


def coco_url(name: str) -> str:
    """Where the model zoo keeps the weights that the paper's table lists."""
    return model_zoo.get_checkpoint_url(_zoo_path(name))


def coco_classes() -> list[str]:
    """The classes of the model zoo's weights."""
    return list(MetadataCatalog.get("coco_2017_val").thing_classes)


def build_config(name: str, options: dict[str, Any], device: str | None = None) -> CfgNode:
    """The model zoo's configuration with `options`, which are dotted keys, laid over it."""
    config = model_zoo.get_config(_zoo_path(name))
    config.MODEL.DEVICE = "cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"
    for key, value in options.items():
        try:
            whole_for_real = type(value) is int and isinstance(_lookup(config, key), float)
            config.merge_from_list([key, float(value) if whole_for_real else value])
        except (AssertionError, KeyError, TypeError, ValueError) as error:
            raise ToolkitError(
                f"detectron2 refuses {key}={value} ({error}). Give its keys as in SOLVER.BASE_LR=0.001."
            ) from error
    return config


def _lookup(config: CfgNode, key: str) -> Any:
    for part in key.split("."):
        config = config[part]
    return config


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Tensors under "model"; our own files add "name", "classes" and "options". No code is run."""
    try:
        if path.suffix.lower() == ".pkl":
            with path.open("rb") as file:
                checkpoint = _ArrayUnpickler(file, encoding="latin1").load()
        else:
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        return dict(
            checkpoint, model={key: torch.as_tensor(value) for key, value in checkpoint["model"].items()}
        )
    except Exception as error:  # a damaged pickle can fail in any way
        raise ToolkitError(
            f"{path} is damaged, or is no detectron2 checkpoint of plain tensors; code is never run. "
            "Copy or download it again."
        ) from error


def load_weights(
    network: torch.nn.Module, state: dict[str, Any], path: Path, new_classes: bool = False
) -> None:
    """Loads every layer or refuses. With `new_classes`, the layers that name classes stay as they are."""
    own = network.state_dict()
    fitting = {key: state[key] for key in own if key in state and state[key].shape == own[key].shape}
    missing = [
        key for key in own if key not in fitting and not (new_classes and key.startswith(_CLASS_LAYERS))
    ]
    surplus = [key for key in state if key.startswith("backbone.") and key not in own]
    if missing or surplus:
        raise ToolkitError(
            f"{path} holds another network ({(missing + surplus)[0]} differs): "
            "give the --model that it was trained as."
        )
    network.load_state_dict(own | fitting)

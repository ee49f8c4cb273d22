"""Ultralytics on our terms: offline, apart from the user's own settings, and running no checkpoint's code."""

import os
import shutil
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import cv2

from toolkit.base.errors import ToolkitError
from toolkit.base.extras import require
from toolkit.base.folders import cache_folder


@cache
def prepare() -> None:
    """Imports Ultralytics, which reads these variables once. Call this before any import from it."""
    require("ultralytics", "yolo")
    settings = cache_folder() / "Ultralytics"
    settings.mkdir(parents=True, exist_ok=True)
    (settings / "Arial.ttf").touch()  # or it fetches the font, for plots that we never draw
    os.environ.update(
        YOLO_CONFIG_DIR=str(settings.parent),
        YOLO_OFFLINE="true",
        YOLO_AUTOINSTALL="false",
        YOLO_VERBOSE="false",
        ULTRALYTICS_SAFE_LOAD="true",
        NO_ALBUMENTATIONS_UPDATE="1",
    )
    # Left to itself, Ultralytics takes both PyTorch and OpenCV down to one thread.
    import torch  # noqa: F401

    threads = cv2.getNumThreads()
    import ultralytics  # noqa: F401

    cv2.setNumThreads(threads)


def architecture(name: str) -> dict[str, Any]:
    """The layers of the segmentation model called `name`, such as yolov8s."""
    prepare()
    from ultralytics import __version__
    from ultralytics.nn.tasks import yaml_model_load

    try:
        layers = yaml_model_load(f"{name}-seg.yaml")
        if "scales" not in layers or name[-1] in layers["scales"]:
            return layers
    except FileNotFoundError:
        pass
    raise ToolkitError(
        f"Ultralytics {__version__} has no model {name}-seg. "
        "Check the name against `bt models`, or upgrade ultralytics-opencv-headless."
    )


def read_checkpoint(path: Path) -> dict[str, Any]:
    """A segmentation checkpoint with its network under "model". Only known layers are unpickled."""
    prepare()
    import torch
    from ultralytics.nn.tasks import SegmentationModel, torch_safe_load

    if torch.__version__ < "2.6":
        raise ToolkitError(
            f"PyTorch {torch.__version__} cannot read {path} safely: upgrade it to 2.6 or later."
        )
    with tempfile.TemporaryDirectory() as folder:
        # Ultralytics rewrites some paths, such as one with an apostrophe, and then looks for them online.
        plain = shutil.copyfile(path, Path(folder) / "weights.pt")
        try:
            checkpoint, _ = torch_safe_load(plain, safe_only=True)
        except Exception as error:  # a damaged pickle can fail in any way
            raise ToolkitError(
                f"{path} is damaged, or holds code other than Ultralytics' layers, which is never run. "
                "Copy or download it again, or train with `bt train seg`."
            ) from error
    network = checkpoint.get("ema") or checkpoint.get("model")
    if not isinstance(network, SegmentationModel):
        raise ToolkitError(f"{path} holds no YOLO segmentation model: give the weights of a -seg model.")
    return checkpoint | {"model": network.float()}

"""Find thin branches with one stereo camera, and tell a cutter where each is."""

from importlib import import_module
from typing import Any

# Loaded at first use, so that `bt --help` waits for neither OpenCV nor numba.
_HOMES = {
    "Branch": "positioning.branch",
    "Cut": "positioning.branch",
    "Dataset": "datasets.store",
    "Locator": "positioning.locator",
    "Outline": "annotations.outline",
    "StereoRig": "camera.rig",
    "ToolkitError": "base.errors",
    "Tracker": "positioning.tracking.tracker",
    "WoodFinder": "occlusion.finder",
    "export_model": "training.export.run",
    "read_calibration": "camera.calibration",
    "read_image": "base.images",
    "read_labels": "annotations.read",
    "stream": "positioning.stream.iterator",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'toolkit' has no attribute {name!r}")
    return getattr(import_module(f"toolkit.{_HOMES[name]}"), name)

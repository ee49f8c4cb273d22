"""The state of the install. It imports no dependency that it checks, so it runs where those are broken."""

import platform
import subprocess
import sys
from dataclasses import dataclass
from enum import StrEnum
from importlib import metadata
from importlib.util import find_spec

from packaging.requirements import Requirement

from toolkit.base.extras import DISTRIBUTION, OPENCV, pip, requirements

EXTRAS = {
    "train": "training our networks, and stereo networks",
    "yolo": "YOLO models",
    "annotate": "Label Studio",
    "view": "bt stream --view",
    "record": "bt stream --record",
    "monocular": "the monocular check",
    "graphcut": "the graph cut stage",
}
OTHER_OPENCV = ("opencv-python", "opencv-python-headless", "opencv-contrib-python")


class State(StrEnum):
    OK = "ok"
    ABSENT = "absent"
    BROKEN = "broken"


@dataclass(frozen=True)
class Finding:
    part: str
    state: State
    detail: str
    fix: str | None = None


def check_install() -> list[Finding]:
    """One finding for each part, the core first."""
    versions = f"{DISTRIBUTION} {_version(DISTRIBUTION)} on Python {platform.python_version()}"
    return [
        _packages("core", "", versions),
        _opencv(),
        _starts("numba", "import numba; print(numba.__version__)", "numba"),
        _starts(
            "ONNX Runtime",
            "from toolkit.base.onnx import runtime; o = runtime(); "
            "print(o.__version__, 'with', ', '.join(o.get_available_providers()))",
            "onnxruntime",
        ),
        *(_packages(f"{extra} extra", extra, purpose) for extra, purpose in EXTRAS.items()),
        *_torch(),
        _detectron2(),
        _zed_sdk(),
    ]


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def _packages(part: str, extra: str, purpose: str) -> Finding:
    unmet = [
        line
        for line in requirements(extra)
        if not (
            (found := _version((need := Requirement(line)).name)) and need.specifier.contains(found, True)
        )
    ]
    if not unmet:
        return Finding(part, State.OK, purpose)
    state = State.ABSENT if extra else State.BROKEN
    return Finding(
        part, state, f"{purpose}: lacks {', '.join(unmet)}", f"{pip('install', *unmet)} && bt doctor"
    )


def _starts(part: str, program: str, *packages: str, fix: str | None = None) -> Finding:
    """Runs `program` in a process of its own, since a broken library may crash the one that loads it."""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    if result.returncode == 0:
        return Finding(part, State.OK, result.stdout.strip())
    cause = (result.stderr.strip() or "it crashes when loaded").splitlines()[-1]
    return Finding(part, State.BROKEN, cause, fix or pip("install", "--force-reinstall", *packages))


def _opencv() -> Finding:
    others = [name for name in OTHER_OPENCV if _version(name)]
    fix = pip("install", "--force-reinstall", "--no-deps", OPENCV)
    if others:
        fix = f"{pip('uninstall', '--yes', *others)} && {fix}"
    program = (
        "import cv2; cv2.ximgproc.createDisparityWLSFilter; print(cv2.__version__, 'with the WLS filter')"
    )
    finding = _starts("OpenCV", program, fix=fix)
    if others and _version(OPENCV):
        return Finding(
            "OpenCV", State.BROKEN, f"{OPENCV} clashes with {', '.join(others)} in one folder", fix
        )
    return finding


def _torch() -> list[Finding]:
    if not (_version("torch") and _version("torchvision")):
        return []
    program = (
        "import torch, torchvision; from torch import cuda; "
        "print(torch.__version__, 'on', cuda.get_device_name() if cuda.is_available() else 'the CPU')"
    )
    return [_starts("PyTorch", program, "torch", "torchvision")]


def _detectron2() -> Finding:
    from toolkit.segmentation.mask_rcnn.environment import find_python

    python = find_python()
    if python is None:
        return Finding("detectron2", State.ABSENT, "Mask R-CNN", "make detectron2")
    return Finding("detectron2", State.OK, f"Mask R-CNN, through {python}")


def _zed_sdk() -> Finding:
    if find_spec("pyzed") is None:
        fix = "run get_python_api.py from Stereolabs' SDK"
        return Finding("ZED SDK", State.ABSENT, "SVO files; without it, a ZED works as a USB camera", fix)
    fix = f"{pip('uninstall', '--yes', 'pyzed')}, then run get_python_api.py from Stereolabs' SDK"
    return _starts("ZED SDK", "import pyzed.sl as sl; print(sl.Camera.get_sdk_version())", fix=fix)

"""Reads the checkpoints that the networks' authors publish, without running anything in them."""

import warnings
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from toolkit.base.errors import ToolkitError

COUNTER = "num_batches_tracked"
_CONTAINERS = ("state_dict", "model", "model_state_dict")
_PREFIXES = ("module.", "_orig_mod.")
# The first of these layers that a checkpoint has tells its network.
_MARKS = {
    "feature_extraction.branch1.1.0.weight": "psmnet",
    "patch_l1.weight": "acvnet",
    "preconv11.0.0.weight": "mobilestereonet-2d",
    "encoder_decoder1.conv5.0.weight": "mobilestereonet-3d",
    "feature_extraction.lastconv.2.weight": "gwcnet-gc",
    "dres4.redir1.0.weight": "gwcnet-g",
    "fnet.conv1.weight": "raft-stereo",
    "cnet.conv1.weight": "raft-stereo-realtime",
}
_PSMNET_2018 = {
    "pretrained_sceneflow": 1.17,
    "pretrained_model_kitti2012": 1.0,
    "pretrained_model_kitti2015": 1.0,
}


@dataclass(frozen=True)
class Checkpoint:
    """A file's tensors under their layers' names, and the names of what else it holds."""

    path: Path
    tensors: dict[str, Tensor]
    extras: frozenset[str] = frozenset()

    def network_name(self) -> str:
        for key, name in _MARKS.items():
            if key in self.tensors:
                nerf = name == "raft-stereo" and self.path.stem.lower().endswith("-ns")
                return "nerf-stereo" if nerf else name
        if "best_loss" in self.tensors:
            raise ToolkitError(f"{self.path} only serves to resume its run: give the run's folder.")
        raise ToolkitError(
            f"{self.path} holds none of the stereo networks known here (its first layer is "
            f"'{next(iter(self.tensors), None)}'). Export that network to ONNX, and give the .onnx file."
        )

    def quirks(self, name: str) -> dict[str, Any]:
        """The options that network `name` needs to give what the file's authors got."""
        if name == "psmnet":
            return self._psmnet_quirks()
        if "cnet.conv1.weight" in self.tensors and "cnet.norm1.weight" not in self.tensors:
            return {"context_norm": "instance"}
        return {}

    def _psmnet_quirks(self) -> dict[str, Any]:
        """PyTorch stopped aligning corners in 0.4.0, counts batches since 0.4.1, and zips since 1.6."""
        stem = self.path.stem.lower()
        raw = self._trained_on_raw_pixels()
        if raw or stem.endswith("-ns"):
            return {"max_disparity_px": 256, "normalise": not raw}
        counts = any(key.endswith(COUNTER) for key in self.tensors)
        if counts and (stem not in _PSMNET_2018 or zipfile.is_zipfile(self.path)):
            return {}
        # Of the authors' two scripts, only the one for KITTI saves a test loss.
        scene_flow = "train_loss" in self.extras and "test_loss" not in self.extras
        return {"align_corners": True, "scale": _PSMNET_2018.get(stem, 1.17 if scene_flow else 1.0)}

    def _trained_on_raw_pixels(self) -> bool:
        """The first batch norm remembers: 27 inputs of unit variance cannot make it 100 times the gain.

        Statistics that never met an image stay near 1, however small the weights are.
        """
        weight = self.tensors.get("feature_extraction.firstconv.0.0.weight")
        variance = self.tensors.get("feature_extraction.firstconv.0.1.running_var")
        if weight is None or variance is None:
            return False
        gain = weight.float().square().sum() / len(weight)
        return bool(variance.float().mean() > max(100 * gain.item(), 10))


def read_checkpoint(path: Path) -> Checkpoint:
    content = _unpickle(path)
    extras: frozenset[str] = frozenset()
    if isinstance(content, Mapping):
        inner = next((key for key in _CONTAINERS if isinstance(content.get(key), Mapping)), None)
        if inner:
            content, extras = content[inner], frozenset(map(str, content))
    if not (content and isinstance(content, Mapping) and all(map(torch.is_tensor, content.values()))):
        raise ToolkitError(f"{path} holds no network's weights: give a checkpoint with a state_dict.")
    return Checkpoint(path, unwrapped(content), extras)


def unwrapped(tensors: Mapping[Any, Tensor]) -> dict[str, Tensor]:
    """Without the prefixes that DataParallel and torch.compile put on every name."""
    named = {str(key): tensor for key, tensor in tensors.items()}
    while named and all(key.startswith(_PREFIXES) for key in named):
        named = {key.partition(".")[2]: tensor for key, tensor in named.items()}
    return named


def _unpickle(path: Path) -> Any:
    """Builds only tensors, plain data, and the NumPy numbers that training scripts save as their loss."""
    scalar = np.float64().__reduce__()[0]
    numbers: list[Any] = [scalar, (scalar, "numpy.core.multiarray.scalar"), np.dtype]
    numbers += [type(np.dtype(kind)) for kind in ("f4", "f8", "i4", "i8")]
    try:
        with torch.serialization.safe_globals(numbers), warnings.catch_warnings(action="ignore"):
            return torch.load(path, map_location="cpu", weights_only=True, encoding="latin1")
    except OSError as error:
        raise ToolkitError(f"{path} cannot be read ({error.strerror}): check that it is whole.") from error
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise ToolkitError(
            f"{path} is no PyTorch checkpoint of plain tensors: it is damaged, of another kind, or holds "
            "code, which is never run. Download it again (a .tar is not to be unpacked), or save its "
            "state_dict alone."
        ) from error

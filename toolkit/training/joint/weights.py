"""The joint network's ONNX file, which like ridge's both runs and fine-tunes."""

from functools import cache
from pathlib import Path

import torch

from toolkit.base.onnx import read_metadata
from toolkit.base.planes import PAD_PX
from toolkit.stereo.joint_layout import INPUTS, LONG_SIDE_KEY, OUTPUTS
from toolkit.training.joint.network import JointNetwork
from toolkit.training.tracing import read_filled, template, write_filled


@cache
def _graph() -> bytes:
    with torch.random.fork_rng(devices=[]):
        views = {name: torch.zeros(1, 3, 3 * PAD_PX, 5 * PAD_PX) for name in INPUTS}
        return template(JointNetwork(), views, OUTPUTS)


def write_weights(path: Path, network: JointNetwork, long_side_px: int) -> None:
    """Save the network for `JointModel`, which will shrink images to `long_side_px`."""
    write_filled(path, _graph(), network, {LONG_SIDE_KEY: str(long_side_px)})


def read_weights(path: Path) -> tuple[JointNetwork, int]:
    """The network that `write_weights` saved, and its long side."""
    network = JointNetwork()
    read_filled(path, network)
    return network, int(read_metadata(path)[LONG_SIDE_KEY])

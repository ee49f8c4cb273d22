"""One ONNX file both runs and fine-tunes: it keeps every tensor under its PyTorch name."""

from functools import cache
from pathlib import Path

import torch

from toolkit.base.planes import PAD_PX
from toolkit.segmentation.ridge.layout import LONG_SIDE_KEY
from toolkit.segmentation.ridge.segmentor import RidgeSegmentor
from toolkit.training.ridge.network import RidgeNetwork
from toolkit.training.tracing import read_filled, template, write_filled


@cache
def _graph() -> bytes:
    with torch.random.fork_rng(devices=[]):
        return template(RidgeNetwork(), {"image_rgb": torch.zeros(1, 3, 2 * PAD_PX, 3 * PAD_PX)}, ["maps"])


def write_weights(path: Path, network: RidgeNetwork, long_side_px: int) -> None:
    """Save the network for `RidgeSegmentor`, which will shrink images to `long_side_px`."""
    write_filled(path, _graph(), network, {LONG_SIDE_KEY: str(long_side_px)})


def read_weights(path: Path) -> tuple[RidgeNetwork, int]:
    """The network that `write_weights` saved, and its long side."""
    long_side_px, network = RidgeSegmentor(path).long_side_px, RidgeNetwork()
    read_filled(path, network)
    return network, long_side_px

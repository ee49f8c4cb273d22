"""The stereo networks. Their normalising and padding go into the graph."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import psutil
import torch
from torch import Tensor, nn

from toolkit.base.arrays import Array
from toolkit.base.console import note
from toolkit.base.errors import ToolkitError
from toolkit.stereo.choice import Choice
from toolkit.stereo.networks.base import StereoNetwork
from toolkit.stereo.networks.raft import RaftStereo
from toolkit.stereo.networks.weights import load_network
from toolkit.stereo.survey.patches import StageNetwork
from toolkit.training.export.changes import disparity_changes
from toolkit.training.export.stages import stage
from toolkit.training.export.subject import Changes, Feed, Subject, described, pictures
from toolkit.training.tracing import trace

_VIEWS = "left", "right"
_FALLBACK_WH = 640, 384
_LEAST_WIDTH_PX = 32
# Sizes that leave other remainders than the traced one, and than each other. A scene is 16:9.
_TRACED_HEIGHT, _CHECKED_WH, _SCENE_WIDTH = 40, ((333, 101), (288, 160)), 480


class _FinalMap(nn.Module):
    def __init__(self, network: StereoNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, left: Tensor, right: Tensor) -> Tensor:
        return self.network(left, right)[-1][:, None]


def stereo(choice: Choice, dataset: Path | None, size_wh: tuple[int, int] | None) -> Subject:
    """A graph for images of any size, or of `size_wh` alone."""
    network = load_network(choice.path, choice.name, **choice.options).requires_grad_(False)
    if isinstance(network, StageNetwork):
        return stage(network, dataset, size_wh)
    if size_wh is None:
        try:
            return _subject(network, dataset, None)
        except RuntimeError:
            return _fallback(network, dataset)
    return _subject(network, dataset, size_wh)


def _fallback(network: StereoNetwork, dataset: Path | None) -> Subject:
    note("{} cannot be exported for any size, so it is for {}x{}.".format(network.name, *_FALLBACK_WH))
    return _subject(network, dataset, _FALLBACK_WH)


def _subject(network: StereoNetwork, dataset: Path | None, size_wh: tuple[int, int] | None) -> Subject:
    # A network with a fixed range has a layer for each disparity, which needs a column to work on.
    least_px = network.max_disparity_px if getattr(network, "fixed_range", False) else _LEAST_WIDTH_PX
    width, height = size_wh or (least_px + 38, _TRACED_HEIGHT)
    bytes_per_px = 2 * network.working_bytes(1080, 1920) // (1080 * 1920)  # ONNX Runtime has no bands
    if size_wh and (needed_bytes := bytes_per_px * width * height) > psutil.virtual_memory().available:
        raise ToolkitError(
            f"{network.name} needs about {needed_bytes / 1e9:.1f} GB at {width}x{height}, and less is free: "
            "give a smaller --size. Larger images then run in tiles."
        )
    whole = _FinalMap(network)
    with torch.enable_grad():  # without it the networks work in bands, whose number would be fixed
        views = {name: torch.zeros(1, 3, height, width) for name in _VIEWS}
        graph = trace(whole, views, ["disparity"], free_size=size_wh is None)
    described(
        graph,
        "stereo",
        network.name,
        output="left disparity in px",
        bytes_per_px=bytes_per_px,
        max_disparity_px=None if isinstance(network, RaftStereo) else network.max_disparity_px,
        **({"fit": "tile"} if size_wh else {"multiple": 1, "min_width_px": least_px}),
    )
    feeds = _feeds(dataset, [size_wh] if size_wh else [(max(w, least_px), h) for w, h in _CHECKED_WH])
    fallback = None if size_wh else partial(_fallback, network, dataset)
    return Subject(network.name, whole, graph, feeds, _changes, "--stereo {}", fallback)


def _feeds(dataset: Path | None, sizes_wh: Sequence[tuple[int, int]]) -> Iterator[Feed]:
    """The middle of each pair, mirrored outward where it is too small."""
    pairs = pictures(dataset, max(_SCENE_WIDTH, sizes_wh[0][0]), stereo=True)
    for views, (width, height) in zip(pairs, cycle(sizes_wh)):
        top, left = np.maximum(np.subtract(views[0].shape[:2], (height, width)) // 2, 0)
        crops = [view[top : top + height, left : left + width] for view in views]
        padding = (0, height - crops[0].shape[0]), (0, width - crops[0].shape[1]), (0, 0)
        planes = (np.pad(crop, padding, "symmetric").transpose(2, 0, 1)[None] for crop in crops)
        yield {name: view.astype(np.float32, "C") for name, view in zip(_VIEWS, planes, strict=True)}


def _changes(_feed: Feed, wanted: Sequence[Array], got: Sequence[Array]) -> Changes:
    return disparity_changes(wanted[0][0, 0], got[0][0, 0])

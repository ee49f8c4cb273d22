"""MC-CNN fast: its tower alone is exported, since the classical stages do the rest."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.stereo.survey.patches import StageNetwork, padded_grey
from toolkit.stereo.survey.stages import COST_KIND
from toolkit.training.export.subject import Changes, Feed, Subject, described, pictures
from toolkit.training.tracing import trace

_SCENE_WIDTH = 240
_MOVED = 0.01  # of a cosine


class _Tower(nn.Module):
    def __init__(self, network: StageNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, grey: Tensor) -> Tensor:
        return self.network.features(grey)


def stage(network: StageNetwork, dataset: Path | None, size_wh: tuple[int, int] | None) -> Subject:
    if not network.stage.takes_onnx:
        raise ToolkitError(f"{network.name} runs in PyTorch only: give its run folder to --stereo.")
    if size_wh:
        raise ToolkitError(f"{network.name} takes images of any size: leave out --size.")
    tower = _Tower(network)
    graph = trace(tower, {"grey": torch.zeros(1, 1, 24, 40)}, ["features"], free_size=True)
    described(graph, COST_KIND, network.name, input="grey 0-255", output="features of each whole 9x9 patch")
    return Subject(network.name, tower, graph, _feeds(dataset), _changes, "--stereo {}")


def _feeds(dataset: Path | None) -> Iterator[Feed]:
    for (view,) in pictures(dataset, _SCENE_WIDTH, stereo=False):
        corner = torch.tensor(view[:_SCENE_WIDTH, :_SCENE_WIDTH].astype(np.float32))
        yield {"grey": padded_grey(corner.movedim(-1, 0)[None]).numpy()}


def _changes(_feed: Feed, wanted: Sequence[Array], got: Sequence[Array]) -> Changes:
    moved = ~((wanted[0] * got[0]).sum(1) >= 1 - _MOVED)
    return {"features": (int(moved.sum()), moved.size)}

"""What the networks inside the classical stages share: they look at small patches of grey."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.stereo.classical.recipe import Recipe
from toolkit.stereo.classical.stage import Band
from toolkit.stereo.networks.base import StereoNetwork
from toolkit.stereo.networks.blocks import relu
from toolkit.stereo.networks.lean import channels_last, precise
from toolkit.stereo.survey.stages import PATCH_REACH_PX, Learnt, with_stage

_LUMA = (0.299, 0.587, 0.114)
_DARK_GREY = 16.0  # keeps the noise of shadows from counting as contrast


class Contrasts(nn.Module):
    """From (N, 1, H, W) grey to each inner pixel's contrast with its eight neighbours.

    Ratios do not change with exposure, and their root keeps one strong edge from ruling a patch.
    """

    def forward(self, grey: Tensor) -> Tensor:
        level = 32 * torch.log(precise(grey) + _DARK_GREY)
        spans = slice(None, -2), slice(1, -1), slice(2, None)
        window = [level[..., rows, columns] for rows in spans for columns in spans]
        steps = torch.cat(window[:4] + window[5:], 1) - window[4]
        return channels_last(steps / (1 + steps.abs()).sqrt())


def tower(channels: int, layers: int) -> nn.Sequential:
    """Features of each whole patch of 2 * layers + 1 px."""
    rest = (part for _ in range(layers - 1) for part in (relu(), nn.Conv2d(channels, channels, 3)))
    return lively(nn.Sequential(Contrasts(), nn.Conv2d(8, channels, 1), *rest))


def lively(layers: nn.Sequential) -> nn.Sequential:
    """With He's starting weights: without batch norm, PyTorch's own fade within a few layers."""
    for layer in layers.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            nn.init.zeros_(layer.bias)
    return layers


def padded_grey(view: Tensor) -> Tensor:
    """(N, 1, H + 8, W + 8) of (N, 3, H, W) RGB."""
    grey = (view * view.new_tensor(_LUMA).view(3, 1, 1)).sum(1, keepdim=True)
    return pad(grey, (PATCH_REACH_PX,) * 4, "replicate")


def as_band(left: Tensor, right: Tensor) -> Band:
    """One pair of (3, H, W) RGB views, as the stages take it."""
    views = [view.movedim(0, -1).cpu().numpy() for view in (left, right)]
    left_grey, right_grey = (np.rint(view @ np.array(_LUMA)).astype(np.uint8) for view in views)
    return Band(left_grey, right_grey, views[0].astype(np.uint8), slice(0, len(left_grey)))


class StageNetwork(StereoNetwork):
    """Learns by `extra_loss` alone, so it gives no map in training. In eval mode it runs inside its stage."""

    head_weights = ()
    stage: ClassVar[type[Learnt]]

    def forward(self, left: Tensor, right: Tensor) -> list[Tensor]:
        if self.training:
            return []
        maps = [self.match(as_band(*views)) for views in zip(left, right, strict=True)]
        return [torch.tensor(np.stack(maps), dtype=torch.float32, device=left.device)]

    def recipe(self) -> Recipe:
        return with_stage(self.stage.around(self))

    def labels(self, batch: Mapping[str, Tensor]) -> Tensor:
        if "disparity_px" not in batch:
            raise ToolkitError(f"{self.name} learns from labels only: give true disparity, or a --teacher.")
        return batch["disparity_px"]

    def match(self, band: Band) -> Array:
        """(H, W) disparities from no more stages than it takes to judge this one."""
        raise NotImplementedError

    def features(self, grey: Tensor) -> Tensor:
        """(N, C, H, W) of (N, 1, H + 8, W + 8) grey."""
        raise NotImplementedError

    @torch.no_grad()
    def describe(self, grey: Array) -> Array:
        """`features` of one padded view, as (H, W, C)."""
        return self.features(self.tensor(grey)[None, None])[0].movedim(0, -1).float().cpu().numpy()

    def tensor(self, values: Array) -> Tensor:
        return torch.from_numpy(values).to(next(self.parameters()))

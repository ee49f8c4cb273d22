"""MC-CNN (Zbontar and LeCun, 2016): a siamese network judges whether two 9x9 patches match."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from toolkit.base.arrays import Array
from toolkit.stereo.classical.stage import Band
from toolkit.stereo.classical.volume import build_volume, vertex_px
from toolkit.stereo.learned import note_once
from toolkit.stereo.networks.blocks import relu
from toolkit.stereo.networks.warping import visible, weighted_mean
from toolkit.stereo.survey import stages
from toolkit.stereo.survey.patches import StageNetwork, lively, padded_grey, tower

_MARGIN = 0.2
_JUDGED_SHARE = 4  # the accurate network trains on one pixel in so many
_JUDGED_PX = {"cpu": 2048, "cuda": 200_000}  # at a time
_SLOW_PX = 20_000
_WRONG_PX = (2, 4), (2, 8), (4, 16), (4, 64)  # each wrong match lies so far to one side of the true one


class McCnnFast(StageNetwork):
    """Patches are compared by the cosine of their features."""

    channels: ClassVar[int] = 64
    stage: ClassVar[type[stages.McCnn | stages.McCnnAccurate]] = stages.McCnn

    def __init__(self, max_disparity_px: int = 192) -> None:
        super().__init__(max_disparity_px)
        self.tower = tower(self.channels, layers=4)

    def features(self, grey: Tensor) -> Tensor:
        return functional.normalize(self.tower(grey))

    def match(self, band: Band) -> Array:
        volume = build_volume(band, range(self.max_disparity_px), self.stage.around(self), ())
        labels = volume.argmin(2)
        return labels + vertex_px(volume, labels)

    def extra_loss(self, batch: Mapping[str, Tensor]) -> Tensor:
        """Every pixel that both views show is an example, so overlapping patches share their work."""
        true_px = self.labels(batch)
        left, right = (self.features(padded_grey(batch[side])).movedim(1, -1) for side in ("left", "right"))
        width = true_px.shape[-1]
        true_x = (torch.arange(width, device=true_px.device) - true_px.nan_to_num()).round().long()
        away = torch.stack([torch.randint_like(true_x, low, high + 1) for low, high in _WRONG_PX], -1)
        columns = true_x[..., None] + torch.cat([torch.zeros_like(away[..., :1]), away, -away], -1)
        counted = (columns >= 0) & (columns < width) & visible(true_px.nan_to_num(-width))[..., None]
        counted = counted[..., 1:] & true_px.isfinite()[..., None]
        return self._loss(left, right, columns.clamp(0, width - 1), counted)

    def _loss(self, left: Tensor, right: Tensor, columns: Tensor, counted: Tensor) -> Tensor:
        """Of (N, H, W, C) features. `columns` are each pixel's true match, then its wrong ones."""
        cosines = (left @ right.mT).gather(-1, columns).float()
        return weighted_mean((_MARGIN + cosines[..., 1:] - cosines[..., :1]).relu(), counted)


class McCnnAccurate(McCnnFast):
    """Patches are compared by fully connected layers, at every pixel and disparity."""

    channels = 112
    stage = stages.McCnnAccurate

    def __init__(self, max_disparity_px: int = 192) -> None:
        super().__init__(max_disparity_px)
        layers = [nn.Linear(*sizes) for sizes in pairwise((2 * self.channels, 384, 384, 384, 384))]
        self.judge = lively(
            nn.Sequential(*(part for layer in layers for part in (layer, relu())), nn.Linear(384, 1))
        )
        # Starting from the difference of the two patches spares it the long search for what a match is.
        of_left, of_right = layers[0].weight.data.chunk(2, 1)
        of_right.copy_(-of_left)

    def features(self, grey: Tensor) -> Tensor:
        return super().features(grey) * self.channels**0.5

    def costs(self, left: Array, right: Array) -> Callable[[int], Array]:
        """From a disparity to the (H, W) costs of these (H, W, C) features."""
        height, width = left.shape[:2]
        views = self.tensor(left), self.tensor(right)
        if views[0].is_cpu and height * width > _SLOW_PX:
            note_once(f"{self.name} runs on the CPU, where a large pair can take an hour or more.")
        rows = max(_JUDGED_PX[views[0].device.type] // width, 1)

        @torch.no_grad()
        def cost(d: int) -> Array:
            costs = np.ones((height, width), np.float32)
            start, stop = max(d, 0), min(width + d, width)
            for y in range(0, height if start < stop else 0, rows):
                both = views[0][y : y + rows, start:stop], views[1][y : y + rows, start - d : stop - d]
                costs[y : y + rows, start:stop] = self._wrong(*both).sigmoid().cpu().numpy()
            return costs

        return cost

    def _wrong(self, left: Tensor, right: Tensor) -> Tensor:
        """The logit that features, along the last axis, do not match."""
        return self.judge(torch.cat([left, right], -1))[..., 0].float()

    def _loss(self, left: Tensor, right: Tensor, columns: Tensor, counted: Tensor) -> Tensor:
        examples = counted.nonzero()
        chosen = torch.randperm(len(examples))[: counted[..., 0].numel() // _JUDGED_SHARE]
        n, y, x, wrong = examples[chosen].T
        true, false = (self._wrong(left[n, y, x], right[n, y, columns[n, y, x, k]]) for k in (0, wrong + 1))
        return (functional.softplus(true) + functional.softplus(-false)).sum() / max(2 * len(n), 1)

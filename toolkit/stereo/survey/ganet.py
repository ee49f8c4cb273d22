"""GA-Net (Zhang et al., 2019): aggregation along paths and in windows, with weights that the image sets."""

from functools import reduce
from itertools import product

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from toolkit.stereo.networks.blocks import conv_bn, conv_pair, score_head, volume_hourglass
from toolkit.stereo.networks.features import on_both
from toolkit.stereo.networks.lean import Chain, channels_last, in_bands, precise
from toolkit.stereo.networks.volumes import concat_volume, soft_argmax
from toolkit.stereo.survey.parts import SurveyNetwork, layer, residuals, resized
from toolkit.stereo.survey.paths import AXIS_STEPS_YX, scan

_WINDOW = 5


def semi_global(volume: Tensor, weights: Tensor) -> Tensor:
    """The largest of four paths through an (N, C, D, H, W) volume, with (N, 4, 5, C, H, W) weights.

    A path sums a pixel's own score and four of the pixel before: at d, d - 1, d + 1, and its highest.
    """

    def advance(before: Tensor, score: Tensor, line: Tensor) -> Tensor:
        own, same, lower, higher, best = line[:, :, :, None].unbind(1)
        beside = pad(before, (0, 0, 1, 1))
        total = (own * score).addcmul(same, before).addcmul(best, before.amax(2, keepdim=True))
        return total.addcmul(lower, beside[:, :, :-2]).addcmul(higher, beside[:, :, 2:])

    paths = (scan(advance, step, volume, weights[:, index]) for index, step in enumerate(AXIS_STEPS_YX))
    return channels_last(reduce(torch.maximum, paths))


def local(scores: Tensor, weights: Tensor) -> Tensor:
    """(N, D, H, W) scores, filtered over 5x5 pixels and d - 1 to d + 1 by (N, 75, H, W) weights."""
    levels, height, width = scores.shape[1:]
    padded, total = pad(scores, (2, 2, 2, 2, 1, 1)), torch.zeros_like(scores)
    offsets = product(range(3), range(_WINDOW), range(_WINDOW))
    for weight, (d, y, x) in zip(weights.contiguous().split(1, 1), offsets, strict=True):
        total.addcmul_(weight, padded[:, d : d + levels, y : y + height, x : x + width])
    return total


class _Guided(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weights = Chain(layer(32, 32), nn.Conv2d(32, 4 * 5 * 32, 1))
        self.refine = conv_bn(3, 32, 32)
        self.head = score_head()

    def forward(self, volume: Tensor, guide: Tensor) -> Tensor:
        weights = precise(self.weights(guide)).unflatten(1, (4, 5, 32)).softmax(2)
        return self.refine(semi_global(precise(volume), weights)).add_(volume).relu_()


class GaNet(SurveyNetwork):
    multiple, range_step = 12, 12
    head_weights = (0.2, 0.6, 1.0)
    footprint = 1000, 38

    def __init__(self, max_disparity_px: int = 192) -> None:
        super().__init__(max_disparity_px)
        self.features = Chain(
            layer(3, 16), layer(16, 32, 5, 3), residuals(32, 32, 3), residuals(32, 32, 3, dilation=2)
        )
        self.fine_guide, self.coarse_guide = layer(3, 16), layer(16, 32, 5, 3)
        self.local_weights = Chain(layer(16, 16), nn.Conv2d(16, 3 * _WINDOW**2, 1))
        self.convolutions = nn.ModuleList([conv_pair(64, True), volume_hourglass(), volume_hourglass()])
        self.guided = nn.ModuleList(_Guided() for _ in self.convolutions)

    def estimate(self, left: Tensor, right: Tensor) -> list[Tensor]:
        size_dhw = self.max_disparity_px, left.shape[-2], left.shape[-1]
        volume = concat_volume(*on_both(self, self.features, left, right), self.max_disparity_px // 3)
        fine = self.fine_guide(left)
        coarse, scores = self.coarse_guide(fine), []
        for convolutions, guided in zip(self.convolutions, self.guided, strict=True):
            volume = convolutions(volume)
            volume = guided(volume, coarse)
            if self.training or guided is self.guided[-1]:
                scores.append(precise(guided.get_submodule("head")(volume))[:, 0])
        weights = precise(self.local_weights(fine)).softmax(1)
        scores[-1] = in_bands(self, local, resized(scores[-1], left).contiguous(), weights, halo=2, rows=24)
        return [soft_argmax(self, each, size_dhw) for each in scores]

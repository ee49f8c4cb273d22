"""HSMNet (Yang et al., 2019): a pyramid of volumes, decoded from coarse to fine, that can stop early."""

from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, normalize

from toolkit.stereo.networks.blocks import conv_bn, conv_bn_relu, score_head
from toolkit.stereo.networks.lean import Chain, channels_last
from toolkit.stereo.networks.volumes import shifted, soft_argmax
from toolkit.stereo.survey.parts import PyramidPooling, SurveyNetwork, joined, layer, residuals, resized

_STEPS_PX = 64, 32, 16, 8  # of each volume's cells
_CHANNELS = 32, 32, 16, 16


class _Features(nn.Module):
    """Features of unit length at each of `_STEPS_PX`."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = Chain(layer(3, 16, 3, 2), layer(16, 16), layer(16, 32, 3, 2))
        self.downs = nn.ModuleList(residuals(*sizes, 1, 2) for sizes in pairwise((32, 64, 96, 128, 160)))
        self.pool = PyramidPooling(2, 160, sides=(2, 4, 8))
        self.merges = nn.ModuleList(layer(a + b, b) for a, b in pairwise((160, 128, 96, 64)))
        self.narrow = nn.ModuleList(
            conv_bn(2, *sizes, 1) for sizes in zip((160, 128, 96, 64), _CHANNELS, strict=True)
        )

    def forward(self, view: Tensor) -> list[Tensor]:
        x, skips = self.stem(view), []
        for down in self.downs:
            skips.append(x := down(x))
        scales = [self.pool(skips.pop())]
        for merge, skip in zip(self.merges, skips[::-1], strict=True):
            scales.append(merge(joined(resized(scales[-1], skip), skip)))
        return [normalize(narrow(x)) for narrow, x in zip(self.narrow, scales, strict=True)]


class _Decoder(nn.Module):
    """One scale. The two coarsest also pool their volumes."""

    def __init__(self, coarser: int, channels: int, pooled: bool) -> None:
        super().__init__()
        self.lift = conv_bn(3, coarser, channels) if coarser else nn.Identity()
        self.blocks = nn.ModuleList(
            Chain(*conv_bn_relu(3, channels, channels), conv_bn(3, channels, channels)) for _ in range(2)
        )
        self.pool = PyramidPooling(3, channels, sides=(2, 4)) if pooled else nn.Identity()
        self.head = score_head(3, channels)

    def forward(self, volume: Tensor, coarser: Tensor | None) -> Tensor:
        if coarser is not None:
            lifted = self.lift(coarser)  # its first and last disparities are those of `volume`
            lifted = interpolate(lifted, (volume.shape[2], *lifted.shape[3:]), None, "trilinear", True)
            volume = volume + resized(lifted.flatten(1, 2), volume).reshape(volume.shape)
        for block in self.blocks:
            volume = volume + block(volume)
        return self.pool(volume)


class HsmNet(SurveyNetwork):
    """`finest` is the cell size in px of the last volume that inference decodes."""

    multiple, range_step = 64, 64
    head_weights = (1 / 64, 1 / 16, 1 / 4, 1.0)
    footprint = 100, 1

    def __init__(self, max_disparity_px: int = 192, finest: Literal[8, 16, 32] = 8) -> None:
        super().__init__(max_disparity_px)
        self.finest = finest
        self.features = _Features()
        self.decoders = nn.ModuleList(
            _Decoder(*sizes, pooled=index < 2) for index, sizes in enumerate(pairwise((0, *_CHANNELS)))
        )

    def estimate(self, left: Tensor, right: Tensor) -> list[Tensor]:
        scales = zip(_STEPS_PX, self.features(torch.cat([left, right])), strict=True)
        maps, volume = [], None
        for (step_px, both), decoder in zip(scales, self.decoders, strict=True):
            ours, theirs = both.chunk(2)
            levels = self.max_disparity_px // step_px + 1
            gaps = [(ours - moved).abs() for moved in shifted(theirs, levels)]
            volume = decoder(channels_last(torch.stack(gaps, 2)), volume)
            if self.training or step_px == self.finest:
                size_dhw = levels, left.shape[-2], left.shape[-1]
                maps.append(
                    step_px * soft_argmax(self, decoder.get_submodule("head")(volume)[:, 0], size_dhw)
                )
                if not self.training:
                    break
        return maps

"""ESANet (Seichter et al. 2021): colour and depth encoders, fused at each stage, under a light decoder."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from toolkit.occlusion.models import Card
from toolkit.occlusion.networks.base import WoodNetwork, conv, doubled, full_precision

_BLOCKS = (3, 4, 6, 3)
_DECODER_BLOCKS = 3
_PYRAMID_BINS = (1, 5)
_MOSTLY_FAR = 2.0  # the logit at which every head starts


class _Factorised(nn.Module):
    """A residual block of 3x1 and 1x3 convolutions."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for width, step in ((inputs, stride), (outputs, 1)):
            layers += [nn.Conv2d(width, outputs, (3, 1), (step, 1), (1, 0)), nn.ReLU(inplace=True)]
            layers += [nn.Conv2d(outputs, outputs, (1, 3), (1, step), (0, 1))]
            layers += [norm := nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
        nn.init.zeros_(norm.weight)
        self.body = nn.Sequential(*layers[:-1])
        self.shortcut = nn.Identity() if stride == 1 else conv(inputs, outputs, 1, stride)[:2]

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(self.body(features) + self.shortcut(features))


def _resnet34(inputs: int, channels: list[int]) -> nn.ModuleList:
    stages = [conv(inputs, channels[0], 7, 2)]
    for index, ((before, width), count) in enumerate(zip(pairwise(channels), _BLOCKS, strict=True)):
        entry = (
            [_Factorised(before, width, 2)] if index else [nn.MaxPool2d(3, 2, 1), _Factorised(width, width)]
        )
        stages.append(nn.Sequential(*entry, *(_Factorised(width, width) for _ in range(count - 1))))
    return nn.ModuleList(stages)


class _Excite(nn.Sequential):
    """Squeeze and excitation."""

    def __init__(self, width: int) -> None:
        narrow = max(width // 16, 1)
        super().__init__(nn.Conv2d(width, narrow, 1), nn.ReLU(), nn.Conv2d(narrow, width, 1), nn.Sigmoid())

    def forward(self, input: Tensor) -> Tensor:
        return input * super().forward(input.mean((2, 3), keepdim=True))


class _Upsample(nn.Conv2d):
    """A learnt doubling of the size, which starts as the bilinear one."""

    def __init__(self, width: int) -> None:
        super().__init__(width, width, 3, padding=1, groups=width, padding_mode="replicate")
        tent = torch.tensor([0.25, 0.5, 0.25])
        self.weight = nn.Parameter(tent.outer(tent).repeat(width, 1, 1, 1))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, input: Tensor) -> Tensor:
        with full_precision(input):
            return super().forward(doubled(input.float()))


class _Pyramid(nn.Module):
    """Context from the whole frame and from a coarse grid."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.bins = nn.ModuleList(conv(width, width // 2, 1) for _ in _PYRAMID_BINS)
        self.mix = conv(2 * width, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        # Adaptive pooling has no ONNX form for a free size, and batch norm fails on a single value.
        square = functional.interpolate(features, (20, 20), mode="bilinear")
        pooled = (functional.avg_pool2d(square, 20 // bins) for bins in _PYRAMID_BINS)
        spread = (functional.interpolate(one, features.shape[2:], mode="bilinear") for one in pooled)
        return self.mix(torch.cat([features, *(b(one) for b, one in zip(self.bins, spread, strict=True))], 1))


def _head(width: int, size: int) -> nn.Conv2d:
    head = nn.Conv2d(width, 1, size, padding=size // 2)
    head.bias = nn.Parameter(torch.tensor([_MOSTLY_FAR]))
    return head


class ESANet(WoodNetwork):
    """Its heads are at 1/32, 1/16 and 1/8 of the size, and at all of it."""

    def __init__(self, card: Card) -> None:
        super().__init__(card)
        channels, decoded = self.channels(64, 64, 128, 256, 512), self.channels(512, 256, 128)
        self.colour, self.depth = _resnet34(3, channels), _resnet34(1, channels)
        self.colour_gates, self.depth_gates = (nn.ModuleList(map(_Excite, channels)) for _ in range(2))
        self.context = _Pyramid(channels[-1])
        self.skips = nn.ModuleList(conv(*step, 1) for step in zip(channels[3:0:-1], decoded, strict=True))
        self.decoder = nn.ModuleList(
            nn.Sequential(conv(before, width), *(_Factorised(width, width) for _ in range(_DECODER_BLOCKS)))
            for before, width in pairwise([channels[-1], *decoded])
        )
        self.sides = nn.ModuleList(_head(width, 1) for width in decoded)
        self.ups = nn.ModuleList(map(_Upsample, decoded))
        self.head = nn.Sequential(_head(decoded[-1], 3), _Upsample(1), _Upsample(1))

    def heads(self, frame: Tensor) -> list[Tensor]:
        fused, depth = self.early_fusion(frame).split(3, 1)
        levels, heads = [], []
        for stage in range(len(self.colour)):
            depth = self.depth[stage](depth)
            fused = self.colour_gates[stage](self.colour[stage](fused)) + self.depth_gates[stage](depth)
            levels.append(fused)
        features = self.context(fused)
        for stage, skip in enumerate(levels[3:0:-1]):
            features = self.decoder[stage](features)
            heads.append(self.sides[stage](features))
            features = self.ups[stage](features) + self.skips[stage](skip)
        return [head.float().sigmoid() for head in (*heads, self.head(features))]

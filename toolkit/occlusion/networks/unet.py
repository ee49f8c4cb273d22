"""U-Net (Ronneberger et al. 2015) with early fusion, as a regression and as the masking baseline."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from toolkit.occlusion.models import Card
from toolkit.occlusion.networks.base import WoodNetwork, conv, full_precision


def _twice(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(conv(inputs, outputs), conv(outputs, outputs))


class Encoder(nn.ModuleList):
    """Gives the features of every level, each at half the size of the one before."""

    def __init__(self, channels: list[int]) -> None:
        super().__init__(_twice(*step) for step in pairwise([4, *channels]))

    def forward(self, features: Tensor) -> list[Tensor]:
        levels: list[Tensor] = []
        for level in self:
            levels.append(level(functional.max_pool2d(levels[-1], 2) if levels else features))
        return levels


class Decoder(nn.Module):
    """From the encoder's levels to one map, which starts out near `bias`."""

    def __init__(self, channels: list[int], bias: float) -> None:
        super().__init__()
        steps = list(pairwise(channels[::-1]))
        self.ups = nn.ModuleList(nn.ConvTranspose2d(wide, narrow, 2, 2) for wide, narrow in steps)
        self.mixes = nn.ModuleList(_twice(2 * narrow, narrow) for _, narrow in steps)
        self.head = nn.Conv2d(channels[0], 1, 1)
        self.head.bias = nn.Parameter(torch.tensor([bias]))

    def forward(self, levels: list[Tensor]) -> Tensor:
        features = levels[-1]
        for up, mix, skip in zip(self.ups, self.mixes, levels[-2::-1], strict=True):
            features = mix(torch.cat([skip, up(features)], 1))
        with full_precision(features):  # bfloat16 would round depths to 4 cm
            return self.head(features.float())


class UNet(WoodNetwork):
    def __init__(self, card: Card, bias: float = 0.9) -> None:
        super().__init__(card)
        channels = self.channels(64, 128, 256, 512, 1024)
        self.encoder, self.decoder = Encoder(channels), Decoder(channels, bias)

    def heads(self, frame: Tensor) -> list[Tensor]:
        return [self.decoder(self.encoder(self.early_fusion(frame)))]


class MaskBaseline(UNet):
    """Its head is the logit of wood, seen or not. The depth is the measured one."""

    def __init__(self, card: Card) -> None:
        super().__init__(card, bias=-1.5)

    def decode(self, head: Tensor, frame: Tensor) -> Tensor:
        return torch.cat([head.sigmoid(), frame[:, 4:], torch.ones_like(head)], 1)

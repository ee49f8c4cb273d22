"""TransUNet as Geckeler et al. describe it: four U-Net levels, twelve transformer layers, a U-Net decoder."""

import torch
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional

from toolkit.occlusion.models import Card
from toolkit.occlusion.networks.base import WoodNetwork, conv
from toolkit.occlusion.networks.unet import Decoder, Encoder

_LAYERS, _HEADS = 12, 12
_GRID = (30, 40)  # the tokens of a 640x480 frame; other sizes get a stretched position embedding
_MLP_RATIO = 2.85  # the paper does not give it; this gives its parameter count


class TransUNet(WoodNetwork):
    def __init__(self, card: Card) -> None:
        super().__init__(card)
        *channels, per_head = self.channels(64, 128, 256, 512, 1024, 64)
        hidden = _HEADS * per_head
        self.encoder = Encoder(channels[:4])
        self.patches = nn.Conv2d(channels[3], hidden, 2, 2)
        self.positions = nn.Parameter(0.02 * torch.randn(1, hidden, *_GRID))
        layers = (Block(hidden, _HEADS, _MLP_RATIO, qkv_bias=True) for _ in range(_LAYERS))
        self.transformer = nn.Sequential(*layers, nn.LayerNorm(hidden))
        self.neck = conv(hidden, channels[4], 1)
        self.decoder = Decoder(channels, bias=0.9)

    def heads(self, frame: Tensor) -> list[Tensor]:
        levels = self.encoder(self.early_fusion(frame))
        grid = self.patches(levels[-1])
        grid = grid + functional.interpolate(self.positions, grid.shape[2:], mode="bilinear")
        tokens = self.transformer(grid.flatten(2).transpose(1, 2))
        return [self.decoder([*levels, self.neck(tokens.transpose(1, 2).reshape(grid.shape))])]

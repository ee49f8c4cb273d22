"""The ridge network: the first stages of MobileNetV3 under a small dense decoder."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from toolkit.segmentation.ridge.layout import BINS, CHANNELS, FIELDS

ENCODER = "mobilenetv3_large_100.ra_in1k"
_RARE_LOGIT = -4.0


def _conv(inputs: int, outputs: int, size: int = 3, stride: int = 1, dilation: int = 1) -> nn.Module:
    padding = dilation * ((size - 1) // 2)
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, padding, dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0, mode="nearest")


class _FullPrecision(nn.Module):
    """Runs a layer outside autocast. On a CPU, depthwise gradients are far slower in bfloat16."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, features: Tensor) -> Tensor:
        if features.dtype == torch.float32:
            return self.layer(features)
        with torch.autocast("cpu", enabled=False):
            return self.layer(features.float()).to(features.dtype)


class RidgeNetwork(nn.Module):
    """Maps RGB values of 0 to 255, (N, 3, H, W), to the maps of `layout`, (N, CHANNELS, H/4, W/4).

    H and W are multiples of `layout.PAD_PX`.
    """

    def __init__(self, pretrained: bool = False) -> None:
        super().__init__()
        encoder = timm.create_model(ENCODER, pretrained=pretrained)
        part = encoder.get_submodule
        for block in part("blocks.2").children():
            # Squeeze-excite pools the whole image, so crops and frames would behave differently.
            block.se = nn.Identity()
            block.conv_dw = _FullPrecision(block.conv_dw)
        self.to_2 = nn.Sequential(part("conv_stem"), part("bn1"), part("blocks.0"))
        self.to_4 = part("blocks.1")
        self.to_8 = part("blocks.2")
        self.to_16 = _conv(40, 64, stride=2)
        self.to_32 = _conv(64, 64, stride=2)
        self.context_32 = nn.Sequential(_conv(64, 64), _conv(64, 64, dilation=2))
        self.context_16 = nn.Sequential(_conv(64, 64), _conv(64, 64, dilation=2))
        self.from_16 = _conv(64, 64, 1)
        self.skip_8 = _conv(40, 64, 1)
        self.mix_8 = nn.Sequential(_conv(64, 64), _conv(64, 64, dilation=2))
        self.from_8 = _conv(64, 32, 1)
        self.skip_4 = _conv(24, 32, 1)
        self.skip_2 = _conv(16, 32, 2, stride=2)
        self.mix_4 = _conv(32, 64)
        self.head = nn.Conv2d(64, CHANNELS, 1)
        bias = torch.full((CHANNELS,), _RARE_LOGIT)
        bias[BINS : BINS * FIELDS] = 0.0
        self.head.bias = nn.Parameter(bias)

    def forward(self, image_rgb: Tensor) -> Tensor:
        """Predict every map in one pass."""
        return self.head(self.decode(self.first_features(image_rgb))[1])

    def first_features(self, image_rgb: Tensor) -> Tensor:
        """16 channels at stride 2."""
        return self.to_2((image_rgb - 115.0) * (1 / 58.0))

    def decode(self, at_2: Tensor) -> tuple[Tensor, Tensor]:
        """At stride 4, the encoder's 24 channels and the 64 that the head reads."""
        at_4 = self.to_4(at_2)
        at_8 = self.to_8(at_4)
        at_16 = self.to_16(at_8)
        at_32 = self.to_32(at_16)
        at_16 = at_16 + _doubled(at_32 + self.context_32(at_32))
        at_16 = at_16 + self.context_16(at_16)
        at_8 = self.skip_8(at_8) + _doubled(self.from_16(at_16))
        at_8 = at_8 + self.mix_8(at_8)
        return at_4, self.mix_4(self.skip_4(at_4) + self.skip_2(at_2) + _doubled(self.from_8(at_8)))

    def freeze_first_layers(self) -> None:
        """Keep the layers at stride 2 as pretrained: their gradients would take a third of a step."""
        for name in ("to_2", "to_4.0.conv_pw", "to_4.0.bn1", "to_4.0.conv_dw"):
            self.get_submodule(name).requires_grad_(False)

"""PSMNet's feature extractor, which its descendants keep. Features are at a quarter of the image's size."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from toolkit.stereo.networks.blocks import conv_bn, conv_bn_relu, separable
from toolkit.stereo.networks.lean import Chain

CHANNELS = 320


class Residual(nn.Module):
    """Two convolutions and a skip, with no ReLU after the sum."""

    def __init__(self, inputs: int, outputs: int, stride: int, dilation: int, mobile: bool) -> None:
        super().__init__()
        if mobile:
            self.conv1 = Chain(*separable(2, inputs, outputs, stride, dilation), nn.ReLU6(inplace=True))
            self.conv2 = separable(2, outputs, outputs, 1, dilation)
        else:
            self.conv1 = conv_bn_relu(2, inputs, outputs, stride, dilation)
            self.conv2 = conv_bn(2, outputs, outputs, 3, 1, dilation)
        self.downsample = nn.Identity() if inputs == outputs else conv_bn(2, inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv2(self.conv1(x)).add_(self.downsample(x))


class Backbone(nn.Module):
    """Gives its last three stages joined: 320 channels. With a `mobile_stem`, it is MobileStereoNet's."""

    def __init__(self, mobile_stem: nn.Module | None = None) -> None:
        super().__init__()

        def stage(inputs: int, outputs: int, count: int, stride: int = 1, dilation: int = 1) -> Chain:
            shapes = [(inputs, outputs, stride), *[(outputs, outputs, 1)] * (count - 1)]
            return Chain(*(Residual(*shape, dilation, mobile_stem is not None) for shape in shapes))

        self.firstconv = mobile_stem or Chain(
            *conv_bn_relu(2, 3, 32, 2), *conv_bn_relu(2, 32, 32), *conv_bn_relu(2, 32, 32)
        )
        self.layer1 = stage(32, 32, 3)
        self.layer2 = stage(32, 64, 16, stride=2)
        self.layer3 = stage(64, 128, 3)
        self.layer4 = stage(128, 128, 3, dilation=2)

    def stages(self, view: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        second = self.layer2(self.layer1(self.firstconv(view)))
        third = self.layer3(second)
        return second, third, self.layer4(third)

    def forward(self, view: Tensor) -> Tensor:
        return torch.cat(self.stages(view), 1)


def narrowing(outputs: int) -> Chain:
    """From the backbone's channels to the few that a concatenation volume can afford."""
    return Chain(*conv_bn_relu(2, CHANNELS, 128), nn.Conv2d(128, outputs, 1, bias=False))


def on_both(
    owner: nn.Module, extract: Callable[[Tensor], Tensor], left: Tensor, right: Tensor
) -> tuple[Tensor, Tensor]:
    """The features of two views: as one batch in training, so that they share statistics, else in turn."""
    if not owner.training:
        return extract(left), extract(right)
    both = extract(torch.cat([left, right]))
    return both[: len(left)], both[len(left) :]

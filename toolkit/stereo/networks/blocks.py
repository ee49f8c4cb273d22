"""Layers that the cost-volume networks share. `axes` is 2 for images and 3 for volumes."""

from collections.abc import Callable

from torch import Tensor, nn

from toolkit.stereo.networks.lean import Chain, channels_last, in_bands

_CONV = {2: nn.Conv2d, 3: nn.Conv3d}
_UP = {2: nn.ConvTranspose2d, 3: nn.ConvTranspose3d}
_NORM = {2: nn.BatchNorm2d, 3: nn.BatchNorm3d}


def relu() -> nn.Module:
    return nn.ReLU(inplace=True)


def conv_bn(
    axes: int, inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1, groups: int = 1
) -> Chain:
    """A convolution that keeps the size, apart from its stride, and a batch norm."""
    conv = _CONV[axes](
        inputs, outputs, kernel, stride, dilation * (kernel // 2), dilation, groups, bias=False
    )
    return Chain(conv, _NORM[axes](outputs))


def conv_bn_relu(axes: int, inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> Chain:
    return Chain(conv_bn(axes, inputs, outputs, 3, stride, dilation), relu())


def up_bn(axes: int, inputs: int, outputs: int) -> Chain:
    """Doubles the size."""
    return Chain(_UP[axes](inputs, outputs, 3, 2, 1, 1, bias=False), _NORM[axes](outputs))


def conv_pair(inputs: int, last_relu: bool) -> Chain:
    """Two 3D convolutions to 32 channels."""
    return Chain(*conv_bn_relu(3, inputs, 32), conv_bn(3, 32, 32), *([relu()] if last_relu else []))


def score_head(axes: int = 3, channels: int = 32, scores: int = 1) -> Chain:
    return Chain(*conv_bn_relu(axes, channels, channels), _CONV[axes](channels, scores, 3, 1, 1, bias=False))


def separable(axes: int, inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> Chain:
    """MobileNet v1: a convolution of each channel alone, then one across channels."""
    depthwise = conv_bn(axes, inputs, inputs, 3, stride, dilation, groups=inputs)
    return Chain(*depthwise, nn.ReLU6(inplace=True), *conv_bn(axes, inputs, outputs, 1))


class InvertedResidual(nn.Module):
    """MobileNet v2. On volumes it never adds its input: the published weights were trained that way."""

    def __init__(self, axes: int, inputs: int, outputs: int, stride: int = 1, expansion: int = 2) -> None:
        super().__init__()
        wide = inputs * expansion
        self.conv = Chain(
            *conv_bn(axes, inputs, wide, 1), nn.ReLU6(inplace=True), *separable(axes, wide, outputs, stride)
        )
        self._adds_input = axes == 2 and stride == 1 and inputs == outputs
        self._stride = stride
        self._rows = 48 if axes == 2 else 8

    def forward(self, x: Tensor) -> Tensor:
        if self._stride > 1:
            return self.conv(x)
        return in_bands(self, self._band, x, halo=1, rows=self._rows)

    def _band(self, x: Tensor) -> Tensor:
        y = self.conv(channels_last(x))
        return y.add_(x) if self._adds_input else y


class Hourglass(nn.Module):
    """Down twice and up twice, with a learnt skip at each size.

    Args:
        step: makes a layer from its inputs, outputs and stride.
        skip: makes a skip from its channels.
        bottom: runs at the smallest size.
    """

    def __init__(
        self,
        axes: int,
        channels: int,
        step: Callable[[int, int, int], nn.Module],
        skip: Callable[[int], nn.Module],
        bottom: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.conv1 = step(channels, 2 * channels, 2)
        self.conv2 = step(2 * channels, 2 * channels, 1)
        self.conv3 = step(2 * channels, 4 * channels, 2)
        self.conv4 = step(4 * channels, 4 * channels, 1)
        self.attention_block = bottom or nn.Identity()
        self.conv5 = up_bn(axes, 4 * channels, 2 * channels)
        self.conv6 = up_bn(axes, 2 * channels, channels)
        self.redir1 = skip(channels)
        self.redir2 = skip(2 * channels)

    def forward(self, x: Tensor) -> Tensor:
        half = self.conv2(self.conv1(x))
        half = self.conv5(self.attention_block(self.conv4(self.conv3(half)))).add_(self.redir2(half)).relu_()
        return self.conv6(half).add_(self.redir1(x)).relu_()


def volume_hourglass(bottom: nn.Module | None = None) -> Hourglass:
    """GwcNet's."""
    return Hourglass(3, 32, lambda *sizes: conv_bn_relu(3, *sizes), lambda n: conv_bn(3, n, n, 1), bottom)

"""What the survey's end-to-end networks share."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate

from toolkit.stereo.networks.base import Margins
from toolkit.stereo.networks.blocks import conv_bn, relu
from toolkit.stereo.networks.features import Residual
from toolkit.stereo.networks.lean import Chain, channels_last, in_bands, inferring, precise
from toolkit.stereo.networks.volumes import VolumeNetwork, group_volume

_BAND_BYTES = 3e9
_HALO_ROWS = 16
_FEWEST_ROWS = 64


class SurveyNetwork(VolumeNetwork):
    """Infers a pair that would take over `_BAND_BYTES` in overlapping bands of rows.

    Attributes:
        range_step: its range is rounded up to a multiple of this.
        footprint: the bytes that inference takes for each pixel, and for each pixel and disparity.
    """

    range_step: ClassVar[int]
    footprint: ClassVar[tuple[int, int]]

    def set_range(self, max_disparity_px: int) -> None:
        self.max_disparity_px = max_disparity_px + -max_disparity_px % self.range_step

    def forward(self, left: Tensor, right: Tensor) -> list[Tensor]:
        whole = super().forward
        if not inferring(self) or (height := left.shape[-2]) <= (rows := self._rows(left.shape[-1])):
            return whole(left, right)
        count = -(-height // (rows - 2 * _HALO_ROWS))
        found = in_bands(
            self,
            lambda *views: whole(*views)[-1][:, None],
            left,
            right,
            halo=_HALO_ROWS,
            rows=height // count,
        )
        return [found[:, 0]]

    def margins(self, height: int, width: int) -> Margins:
        left, right, top, bottom = super().margins(height, width)
        lone = max(height, width) <= self.multiple  # batch norm needs two values at the coarsest scale
        return left, right + self.multiple * lone, top, bottom

    def working_bytes(self, height: int, width: int) -> int:
        return min(height, self._rows(width)) * self._row_bytes(width)

    def _row_bytes(self, width: int) -> int:
        return width * (self.footprint[0] + self.footprint[1] * self.max_disparity_px)

    def _rows(self, width: int) -> int:
        return max(int(_BAND_BYTES / self._row_bytes(width)) // self.multiple * self.multiple, _FEWEST_ROWS)


class PyramidPooling(nn.Module):
    """Gives each pixel of an image or volume the means of ever larger squares about it."""

    def __init__(self, axes: int, channels: int, sides: tuple[int, ...] = (2, 4, 8, 16)) -> None:
        super().__init__()
        self.sides = sides
        self.fuse = Chain(*conv_bn(axes, (1 + len(sides)) * channels, channels, 1), relu())

    def forward(self, x: Tensor) -> Tensor:
        planes = x.flatten(1, -3)
        means = (avg_pool2d(planes, side, ceil_mode=True, count_include_pad=False) for side in self.sides)
        return self.fuse(channels_last(torch.cat([x, *(resized(m, x).reshape(x.shape) for m in means)], 1)))


def layer(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1) -> Chain:
    return Chain(*conv_bn(2, inputs, outputs, kernel, stride, dilation), relu())


def residuals(inputs: int, outputs: int, count: int, stride: int = 1, dilation: int = 1) -> Chain:
    """PSMNet's residual blocks. A stride needs a change of channels."""
    shapes = [(inputs, outputs, stride), *[(outputs, outputs, 1)] * (count - 1)]
    return Chain(*(Residual(*shape, dilation, mobile=False) for shape in shapes))


def correlation(left: Tensor, right: Tensor, levels: int) -> Tensor:
    """(N, levels, H, W) mean products of the two views' features."""
    return group_volume(left, right, levels, groups=1)[:, 0]


def joined(*parts: Tensor) -> Tensor:
    return channels_last(torch.cat(parts, 1))


def resized(x: Tensor, like: Tensor) -> Tensor:
    return interpolate(x, like.shape[-2:], mode="bilinear")


def unpadded(x: Tensor, like: Tensor) -> Tensor:
    """A map of the prepared views, at the size of the views as they were given."""
    return precise(x[..., -like.shape[-2] :, : like.shape[-1]])

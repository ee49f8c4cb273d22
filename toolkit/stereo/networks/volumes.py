"""Cost volumes, (N, C, levels, H, W), and the way from their scores to disparity."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, pad

from toolkit.stereo.networks.base import StereoNetwork
from toolkit.stereo.networks.lean import channels_last, in_bands, precise

VOLUME_ROWS = 24  # built at a time in inference


def shifted(right: Tensor, levels: int) -> list[Tensor]:
    """The right features moved by each disparity, with zeros where they leave the image."""
    padded = pad(right, (levels - 1, 0))
    return [padded.narrow(-1, levels - 1 - level, right.shape[-1]) for level in range(levels)]


def group_volume(left: Tensor, right: Tensor, levels: int, groups: int = 40) -> Tensor:
    """The mean product of the two views' features in each group of channels."""
    left, right = left.contiguous(), right.contiguous()
    products = [(left * moved).unflatten(1, (groups, -1)).mean(2) for moved in shifted(right, levels)]
    return channels_last(torch.stack(products, 2))


def concat_volume(left: Tensor, right: Tensor, levels: int, blank_left: bool = True) -> Tensor:
    """Both views' features side by side. `blank_left` zeroes the left ones too where the right have none."""
    moved = torch.stack([features.movedim(1, -1) for features in shifted(right, levels)], 1)
    still = left.movedim(1, -1)[:, None].expand_as(moved)
    if blank_left:
        still = still * left.new_ones(levels, left.shape[-1]).triu()[:, None, :, None]
    return torch.cat([still, moved], -1).movedim(-1, 1)


def soft_argmax(
    owner: nn.Module, scores: Tensor, size_dhw: tuple[int, int, int], align_corners: bool = False
) -> Tensor:
    """(N, H, W) expected disparity under the softmax of (N, levels, h, w) scores, enlarged trilinearly.

    The enlargement is done an axis at a time, so inference never holds more than a few rows of it.
    """
    disparities, height, width = size_dhw
    with torch.autocast(scores.device.type, enabled=False):
        scores = channels_last(precise(scores))
        unit = torch.eye(scores.shape[1]).to(scores)[None]
        stretch = interpolate(unit, disparities, mode="linear", align_corners=align_corners)[0]
        values = torch.arange(disparities).to(scores)

        def resized(x: Tensor, rows: int, columns: int) -> Tensor:
            return interpolate(x, (rows, columns), mode="bilinear", align_corners=align_corners)

        def expected(band: Tensor) -> Tensor:
            wide = resized(channels_last(band), band.shape[-2], width).movedim(1, -1)
            return ((wide @ stretch).softmax(-1) @ values)[:, None]

        return in_bands(owner, expected, resized(scores, height, scores.shape[-1]), halo=0, rows=2)[:, 0]


class VolumeNetwork(StereoNetwork):
    """A network with a cost volume at a quarter of the size. Its range is rounded up to 16 px."""

    align_corners = False
    fixed_range: ClassVar[bool] = False  # whether trained weights allow no other

    def __init__(self, max_disparity_px: int = 192) -> None:
        super().__init__(max_disparity_px)
        self.set_range(max_disparity_px)

    def set_range(self, max_disparity_px: int) -> None:
        self.max_disparity_px = max_disparity_px + -max_disparity_px % 16

    @property
    def levels(self) -> int:
        return self.max_disparity_px // 4

    def regress(self, scores: Tensor) -> Tensor:
        """The disparity map from a head's (N, 1, levels, h, w) or (N, levels, h, w) scores."""
        height, width = scores.shape[-2:]
        scores = scores.flatten(1, -3)
        return soft_argmax(self, scores, (self.max_disparity_px, 4 * height, 4 * width), self.align_corners)

    def refine(self, cost: Tensor, hourglasses: list[nn.Module], heads: list[nn.Module]) -> list[Tensor]:
        """Runs the hourglasses in turn. Training has a map before each too; inference skips those heads."""
        maps = []
        for hourglass, head in zip(hourglasses, heads, strict=False):
            if self.training:
                maps.append(self.regress(head(cost)))
            cost = hourglass(cost)
        return [*maps, self.regress(heads[-1](cost))]

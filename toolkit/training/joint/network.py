"""The joint network: ridge, and a stereo head on ridge's features."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from toolkit.segmentation.ridge.layout import CELL_PX, MASKS_AT
from toolkit.stereo.joint_layout import HIGHEST_PX, LEVELS
from toolkit.stereo.networks.blocks import conv_bn
from toolkit.training.joint.matching import Matching
from toolkit.training.joint.pooling import Aggregation, WindowPooling
from toolkit.training.joint.upsampling import Upsampling, to_pixels
from toolkit.training.ridge.network import RidgeNetwork

_CONTEXT = 32
_ROUNDS = ((1, 4), (3, 0), (1, 2))  # the spacing and shift of each one's windows
_AROUND = 5  # cells across the neighbourhood that smooths


class Estimate(NamedTuple):
    """The stereo head's work on a grid of (h, w) cells. Disparities are in working pixels.

    fine, coarse: (N, h, w, levels) logits, a pixel and two pixels apart, from the highest disparity down.
    cells_px: (N, 2, h, w), each cell's disparity before and after smoothing.
    choices_px: (N, 3, h, w), its own disparity, and the highest and lowest next to it.
    fits: (N, 3, CELL_PX ** 2, h, w), logits that each choice is right for each pixel of the cell.
    """

    fine: Tensor
    coarse: Tensor
    cells_px: Tensor
    choices_px: Tensor
    fits: Tensor


class StereoHead(nn.Module):
    """Match, aggregate, read off the peak, smooth it, and let each pixel choose its surface."""

    def __init__(self) -> None:
        super().__init__()
        self.from_2 = nn.Sequential(nn.Conv2d(16, _CONTEXT, 2, 2, bias=False), nn.BatchNorm2d(_CONTEXT))
        self.from_4 = conv_bn(2, 24, _CONTEXT, 1)
        self.from_ridge = conv_bn(2, 64, _CONTEXT, 1)
        self.mix = conv_bn(2, _CONTEXT, _CONTEXT, 1)
        self.matching = Matching(_CONTEXT)
        self.pool = WindowPooling(_CONTEXT)
        self.sharpness = nn.Linear(_CONTEXT, 1)
        nn.init.zeros_(self.sharpness.weight)
        self.rounds = nn.ModuleList(Aggregation(_CONTEXT, *layout) for layout in _ROUNDS)
        self.vet = nn.Conv2d(_CONTEXT + 3 + _AROUND**2, _CONTEXT, 1)
        self.weigh = nn.Conv2d(_CONTEXT, _AROUND**2, 1)
        self.upsampling = Upsampling(2 * _CONTEXT)
        self.halve: Tensor
        self.register_buffer("halve", torch.eye(16).repeat_interleave(2, 0) / 2, False)
        self.neighbours: Tensor
        self.register_buffer("neighbours", torch.eye(_AROUND**2).view(-1, 1, _AROUND, _AROUND), False)

    def forward(
        self,
        views: tuple[Tensor, Tensor],
        at_2: tuple[Tensor, Tensor],
        at_4: Tensor,
        decoded: Tensor,
        maps: Tensor,
    ) -> Estimate:
        looks = self.mix((self.from_2(at_2[0]) + self.from_4(at_4) + self.from_ridge(decoded)).relu())
        context = looks.permute(0, 2, 3, 1)
        fine = self.pool(self.matching(views, at_2, context), context)
        fine = fine * (8 * functional.softplus(self.sharpness(context)))
        coarse = (fine.reshape(-1, 32) @ self.halve).reshape(*fine.shape[:3], LEVELS // 2)
        for aggregate in self.rounds:
            coarse, context = aggregate(coarse, context)
        peak_px, sureness = _peak(fine, coarse)
        apart_px = self._around(peak_px.detach()) - peak_px.detach()
        agrees = (1 - apart_px.abs() / 2).relu()
        vetted = self.vet(torch.cat([context.permute(0, 3, 1, 2), sureness, agrees], 1)).relu()
        weights = self.weigh(vetted).sigmoid() * agrees + 1e-6
        cells_px = (weights * self._around(peak_px)).sum(1, keepdim=True) / weights.sum(1, keepdim=True)
        wood = torch.maximum(*maps[:, MASKS_AT:].detach().split(CELL_PX**2, 1))
        choices_px, fits = self.upsampling(cells_px.detach(), torch.cat([looks, vetted], 1), views[0], wood)
        return Estimate(fine, coarse, torch.cat([peak_px, cells_px], 1), choices_px, fits)

    def _around(self, values: Tensor) -> Tensor:
        return functional.conv2d(functional.pad(values, (_AROUND // 2,) * 4, "replicate"), self.neighbours)


def _peak(fine: Tensor, coarse: Tensor) -> tuple[Tensor, Tensor]:
    """The mean disparity around the best coarse level, (N, 1, h, w), and three measures of trust in it."""
    best = coarse.argmax(-1, keepdim=True).clamp(1, LEVELS // 2 - 2)
    around = best + torch.tensor([-1, -1, 0, 0, 1, 1], device=best.device)
    levels = 2 * best + torch.arange(-2, 4, device=best.device)
    own = fine.gather(-1, levels)
    weights = (own + 0.25 * coarse.gather(-1, around)).softmax(-1)
    peak_px = HIGHEST_PX - (weights * levels).sum(-1)
    share = coarse.softmax(-1).gather(-1, around).sum(-1) / 2
    sureness = [(1.001 - share).log() / 3, own.amax(-1) / 8, weights.amax(-1)]
    return peak_px[:, None], torch.stack(sureness, 1).detach()


class JointNetwork(nn.Module):
    """Maps two views, as `RidgeNetwork` takes one, to ridge's maps, disparity and confidence."""

    def __init__(self, ridge: RidgeNetwork | None = None) -> None:
        super().__init__()
        self.ridge, self.stereo = ridge or RidgeNetwork(), StereoHead()

    def estimate(self, left: Tensor, right: Tensor) -> tuple[Tensor, Estimate]:
        """Ridge's maps, and the stereo head's work."""
        at_2 = self.ridge.first_features(left), self.ridge.first_features(right)
        at_4, decoded = self.ridge.decode(at_2[0])
        maps = self.ridge.head(decoded)
        return maps, self.stereo((left, right), at_2, at_4, decoded, maps)

    def forward(self, left: Tensor, right: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        maps, estimate = self.estimate(left, right)
        return maps, *to_pixels(estimate.choices_px, estimate.fits)

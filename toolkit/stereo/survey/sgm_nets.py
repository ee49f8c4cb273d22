"""SGM-Nets (Seki and Pollefeys, 2017): a network sets semi-global matching's penalties at each pixel."""

from collections.abc import Mapping
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import elu, pad

from toolkit.base.arrays import Array
from toolkit.stereo.classical.selection import SemiGlobal
from toolkit.stereo.classical.stage import Band
from toolkit.stereo.classical.volume import build_volume, vertex_px
from toolkit.stereo.networks.blocks import relu
from toolkit.stereo.networks.warping import weighted_mean
from toolkit.stereo.survey import stages
from toolkit.stereo.survey.patches import StageNetwork, as_band, lively, padded_grey, tower
from toolkit.stereo.survey.paths import AXIS_STEPS_YX, scan

_MARGIN = 0.2  # in the cost's unit
_NEIGHBOUR_WEIGHT = 0.1  # at 1, it made the maps worse than plain semi-global's
_shipped_cost = cache(stages.McCnn)


class SgmNets(StageNetwork):
    """Gives factors on P1 and P2 for four directions. They start at 1, which is plain semi-global."""

    stage = stages.SgmNets

    def __init__(self, max_disparity_px: int = 192) -> None:
        super().__init__(max_disparity_px)
        dense = nn.Sequential(relu(), nn.Conv2d(16, 128, 1), relu(), nn.Conv2d(128, 128, 1), relu())
        self.layers = nn.Sequential(tower(16, layers=2), lively(dense))
        self.factors = nn.Conv2d(128, 2 * len(AXIS_STEPS_YX), 1)
        for tensor in self.factors.parameters():
            nn.init.zeros_(tensor)

    def features(self, grey: Tensor) -> Tensor:
        return elu(self.factors(self.layers(grey[..., 2:-2, 2:-2])).float()) + 1

    def match(self, band: Band) -> Array:
        labels, totals = self.recipe().selection(self._costs(band), band)
        return labels + vertex_px(totals, labels)

    def extra_loss(self, batch: Mapping[str, Tensor]) -> Tensor:
        true_px = self.labels(batch)
        known = true_px.isfinite()  # hidden pixels too: only the penalties can set them right
        true = true_px.nan_to_num().round().long().clamp(0, self.max_disparity_px - 1)[:, None]
        bands = map(as_band, batch["left"], batch["right"])
        costs = self.tensor(np.stack([self._costs(band) for band in bands])).movedim(-1, 1)
        factors, plain = self.features(padded_grey(batch["left"])).chunk(4, 1), SemiGlobal()
        paths, neighbours = [], []
        for step, each in zip(AXIS_STEPS_YX, factors, strict=True):
            p1, p2 = each[:, :1] * plain.p1, each[:, 1:] * plain.p2
            paths.append(path_costs(costs, p1, p2, step))
            neighbours.append(_neighbour_loss(paths[-1].detach(), p1, p2, step, true, known))
        path_loss = _hinge(torch.stack(paths).mean(0), true, known)
        return path_loss + _NEIGHBOUR_WEIGHT * torch.stack(neighbours).mean()

    def _costs(self, band: Band) -> Array:
        return build_volume(band, range(self.max_disparity_px), _shipped_cost(), ())


def path_costs(costs: Tensor, p1: Tensor, p2: Tensor, step_yx: tuple[int, int]) -> Tensor:
    """The recurrence of `SemiGlobal` in one direction, for (N, D, H, W) costs and (N, 1, H, W) penalties."""

    def advance(before: Tensor, cost: Tensor, small: Tensor, large: Tensor) -> Tensor:
        before = before - before.amin(1, keepdim=True)
        beside = pad(before, (0, 0, 1, 1), value=torch.inf)
        return cost + before.minimum(beside[:, 2:].minimum(beside[:, :-2]) + small).minimum(large)

    return scan(advance, step_yx, costs, p1, p2)


def _hinge(costs: Tensor, wanted: Tensor, counted: Tensor) -> Tensor:
    """The wanted disparity must cost a margin less than any that is over 1 px from it."""
    rivals = costs.masked_fill(_away_px(costs, wanted) <= 1, torch.inf).amin(1)
    return weighted_mean((costs.gather(1, wanted)[:, 0] - rivals + _MARGIN).relu(), counted)


def _neighbour_loss(
    paths: Tensor, p1: Tensor, p2: Tensor, step_yx: tuple[int, int], true: Tensor, known: Tensor
) -> Tensor:
    """The cheapest way into a pixel's true disparity must come from the true one of the pixel before."""
    (dy, dx), jump_px = step_yx, _away_px(paths, true)
    before, true_before, known_before = (pad(x, (dx, -dx, dy, -dy)) for x in (paths, true, known))
    return _hinge(before + p1 * (jump_px == 1) + p2 * (jump_px > 1), true_before, known & known_before)


def _away_px(costs: Tensor, disparity_px: Tensor) -> Tensor:
    return (torch.arange(costs.shape[1], device=costs.device).view(-1, 1, 1) - disparity_px).abs()

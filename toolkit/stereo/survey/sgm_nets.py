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
from toolkit.stereo.networks.warping import visible, weighted_mean
from toolkit.stereo.survey import stages
from toolkit.stereo.survey.patches import StageNetwork, as_band, lively, padded_grey, tower
from toolkit.stereo.survey.paths import AXIS_STEPS_YX, scan

_MARGIN = 0.5  # in the cost's unit
_NEIGHBOUR_WEIGHT = 1.0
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
        known = true_px.isfinite() & visible(true_px.nan_to_num(-true_px.shape[-1]))
        true = true_px.nan_to_num().round().long().clamp(0, self.max_disparity_px - 1)[:, None]
        bands = map(as_band, batch["left"], batch["right"])
        costs = self.tensor(np.stack([self._costs(band) for band in bands])).movedim(-1, 1)
        factors, plain = self.features(padded_grey(batch["left"])).chunk(4, 1), SemiGlobal()
        losses = [
            _hinges(costs, each[:, :1] * plain.p1, each[:, 1:] * plain.p2, step, true, known)
            for step, each in zip(AXIS_STEPS_YX, factors, strict=True)
        ]
        return torch.stack(losses).mean()

    def _costs(self, band: Band) -> Array:
        return build_volume(band, range(self.max_disparity_px), _shipped_cost(), ())


def path_costs(costs: Tensor, p1: Tensor, p2: Tensor, step_yx: tuple[int, int]) -> Tensor:
    """The recurrence of `SemiGlobal` in one direction, for (N, D, H, W) costs and (N, 1, H, W) penalties."""

    def advance(before: Tensor, cost: Tensor, small: Tensor, large: Tensor) -> Tensor:
        before = before - before.amin(1, keepdim=True)
        beside = pad(before, (0, 0, 1, 1), value=torch.inf)
        return cost + before.minimum(beside[:, 2:].minimum(beside[:, :-2]) + small).minimum(large)

    return scan(advance, step_yx, costs, p1, p2)


def _hinges(
    costs: Tensor, p1: Tensor, p2: Tensor, step_yx: tuple[int, int], true: Tensor, known: Tensor
) -> Tensor:
    """The path loss and the neighbour loss.

    The cheapest path to a pixel must end at its true disparity, and the cheapest way into that disparity
    must come from the true one of the pixel before.
    """
    paths = path_costs(costs, p1, p2, step_yx)
    levels = torch.arange(costs.shape[1], device=costs.device).view(-1, 1, 1)

    def before(x: Tensor) -> Tensor:
        dy, dx = step_yx
        return pad(x, (dx, -dx, dy, -dy))

    def hinge(values: Tensor, wanted: Tensor, counted: Tensor) -> Tensor:
        rivals = values.masked_fill((levels - wanted).abs() <= 1, torch.inf).amin(1)
        return weighted_mean((values.gather(1, wanted)[:, 0] - rivals + _MARGIN).relu(), counted)

    jump = (levels - true).abs()
    ways_in = before(paths.detach()) + p1 * (jump == 1) + p2 * (jump > 1)
    return hinge(paths, true, known) + _NEIGHBOUR_WEIGHT * hinge(ways_in, before(true), known & before(known))

"""EdgeStereo (Song et al., 2018): an edge branch guides a pyramid of residual disparities."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from toolkit.stereo.networks.features import on_both
from toolkit.stereo.networks.lean import Chain, precise
from toolkit.stereo.networks.warping import warp, weighted_mean
from toolkit.stereo.survey.parts import (
    PyramidPooling,
    SurveyNetwork,
    correlation,
    joined,
    layer,
    residuals,
    resized,
    unpadded,
)
from toolkit.stereo.survey.segstereo import CLASSES

_OUTPUT_PX = 8.0
_JUMP_PX = 1.0  # between neighbours, makes an edge
_SIDE = 8  # channels that each scale gives the edge features
_SMOOTHNESS, _EDGE_RELIEF = 0.1, 4.0


class _Residual(nn.Module):
    """Corrects the coarser map by features, edges, and how badly the map lays the views on each other."""

    def __init__(self, features: int, channels: int) -> None:
        super().__init__()
        inputs = features + 3 * _SIDE + 1 + 7
        self.layers = Chain(
            layer(inputs, channels, 1), layer(channels, channels), nn.Conv2d(channels, 1, 3, padding=1)
        )

    def forward(self, coarser_px: Tensor, features: Tensor, edges: Tensor, views: Tensor) -> Tensor:
        step = views.shape[-1] / features.shape[-1]
        found_px = resized(coarser_px, features)
        left, right = resized(views, features).chunk(2, 1)
        error = (left - warp(right, found_px[:, 0] / step)).abs()
        clues = joined(features, resized(edges, features), left, error, found_px / _OUTPUT_PX)
        return found_px + step * precise(self.layers(clues))


class EdgeStereo(SurveyNetwork):
    multiple, range_step, fixed_range = 8, 4, True
    head_weights = (0.4, 0.6, 0.8, 1.0)
    footprint = 1000, 0

    def __init__(self, max_disparity_px: int = 192) -> None:
        super().__init__(max_disparity_px)
        self.stem = nn.ModuleList([layer(3, 16), residuals(16, 32, 1, 2), residuals(32, 64, 2, 2)])
        self.sides = nn.ModuleList(layer(channels, _SIDE) for channels in (16, 32, 64))
        self.edge = nn.Conv2d(3 * _SIDE, 1, 1)
        self.mix = layer(self.levels + 64 + 3 * _SIDE + 1, 64)
        self.context = Chain(
            residuals(64, 128, 3, 2), residuals(128, 128, 3, dilation=2), PyramidPooling(2, 128)
        )
        self.predict = nn.Conv2d(128, 1, 3, padding=1)
        self.pyramid = nn.ModuleList([_Residual(64, 64), _Residual(32, 32), _Residual(16, 16)])
        self._for_loss: list[Tensor] = []

    def estimate(self, left: Tensor, right: Tensor) -> list[Tensor]:
        ours, theirs, scales = left, right, []
        for stage in self.stem:
            ours, theirs = on_both(self, stage, ours, theirs)
            scales.append(ours)
        edges = joined(*(resized(side(x), left) for side, x in zip(self.sides, scales, strict=True)))
        logits = self.edge(edges)
        edges = joined(edges, logits.sigmoid())
        mixed = self.mix(joined(correlation(ours, theirs, self.levels), ours, resized(edges, ours)))
        maps, views = [_OUTPUT_PX * precise(self.predict(self.context(mixed)))], joined(left, right)
        for residual, features in zip(self.pyramid, (mixed, scales[1], scales[0]), strict=True):
            maps.append(residual(maps[-1], features, edges, views))
        if self.training:
            self._for_loss = [maps[-1][:, 0], logits[:, 0]]
        return [resized(each, left)[:, 0] for each in maps]

    def extra_loss(self, batch: Mapping[str, Tensor]) -> Tensor:
        """Edges against their labels, with both kinds of pixel weighing alike, and smoothness off edges."""
        found_px, logits = (unpadded(each, batch["classes"]) for each in self._for_loss)
        self._for_loss = []
        edge, known = edge_labels(batch["classes"], batch.get("disparity_px"))
        error = functional.binary_cross_entropy_with_logits(logits, edge.float(), reduction="none")
        stiffness = torch.exp(-_EDGE_RELIEF * logits.detach().sigmoid())
        across = (found_px.diff(dim=-1).abs() * stiffness[..., 1:]).mean()
        down = (found_px.diff(dim=-2).abs() * stiffness[..., 1:, :]).mean()
        return (
            weighted_mean(error, edge) + weighted_mean(error, known & ~edge) + _SMOOTHNESS * (across + down)
        )


def edge_labels(classes: Tensor, disparity_px: Tensor | None) -> tuple[Tensor, Tensor]:
    """(N, H, W) masks: the pixels beside a change of class or a jump in disparity, and those with a label."""
    maps = [torch.where(classes < CLASSES, 2 * _JUMP_PX * classes, torch.nan)]
    values = torch.stack(maps if disparity_px is None else [*maps, disparity_px], 1)
    high, minus_low = (functional.max_pool2d(x.nan_to_num(-torch.inf), 3, 1, 1) for x in (values, -values))
    known = values.isfinite()
    beside = (high - values).maximum(values + minus_low) > _JUMP_PX
    return (beside & known).any(1), known.any(1)

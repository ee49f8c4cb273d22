"""SegStereo (Yang et al., 2018): class features guide the disparity, and classes must match across views."""

from collections.abc import Mapping
from itertools import pairwise

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from toolkit.stereo.networks.blocks import relu, up_bn
from toolkit.stereo.networks.features import on_both
from toolkit.stereo.networks.lean import Chain, precise
from toolkit.stereo.networks.warping import visible, warp, weighted_mean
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

CLASSES = 3  # background, branch and trunk; a larger label is unknown
_OUTPUT_PX = 8.0


class SegStereo(SurveyNetwork):
    multiple, range_step, fixed_range = 8, 8, True
    footprint = 400, 0

    def __init__(self, max_disparity_px: int = 192) -> None:
        super().__init__(max_disparity_px)
        self.shallow = Chain(layer(3, 32, 3, 2), residuals(32, 64, 2, 2), residuals(64, 128, 2, 2))
        self.semantic = Chain(residuals(128, 128, 3, dilation=2), PyramidPooling(2, 128))
        self.classify = nn.Conv2d(128, CLASSES, 1)
        self.transform = layer(128, 128, 1)
        self.encoder = Chain(
            residuals(self.max_disparity_px // 8 + 1 + 256, 128, 3), residuals(128, 128, 3, dilation=2)
        )
        ups = (Chain(*up_bn(2, *sizes), relu()) for sizes in pairwise((128, 64, 32, 16)))
        self.decoder = Chain(*ups, nn.Conv2d(16, 1, 3, padding=1))
        self._for_loss: list[Tensor] = []

    def estimate(self, left: Tensor, right: Tensor) -> list[Tensor]:
        ours, theirs = on_both(self, self.shallow, left, right)
        meanings = on_both(self, self.semantic, ours, theirs) if self.training else (self.semantic(ours),)
        matches = correlation(ours, theirs, self.max_disparity_px // 8 + 1)
        hybrid = joined(matches, self.transform(ours), meanings[0])
        found_px = _OUTPUT_PX * precise(self.decoder(self.encoder(hybrid)))[:, 0]
        if self.training:
            self._for_loss = [found_px, *(resized(self.classify(each), left) for each in meanings)]
        return [found_px]

    def extra_loss(self, batch: Mapping[str, Tensor]) -> Tensor:
        """The left view's classes, from its own features and from the right view's, warped by the map."""
        known, classes = batch["classes"] < CLASSES, batch["classes"].long().clamp(max=CLASSES - 1)
        found_px, ours, theirs = (unpadded(each, classes) for each in self._for_loss)
        self._for_loss = []
        own, warped = (cross_entropy(x, classes, reduction="none") for x in (ours, warp(theirs, found_px)))
        return weighted_mean(own, known) + weighted_mean(warped, known & visible(found_px))

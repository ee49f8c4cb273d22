"""GwcNet: Guo et al., Group-wise Correlation Stereo Network, 2019."""

import torch
from torch import Tensor

from toolkit.stereo.networks.blocks import conv_pair, score_head, volume_hourglass
from toolkit.stereo.networks.features import CHANNELS, Backbone, narrowing, on_both
from toolkit.stereo.networks.lean import in_bands
from toolkit.stereo.networks.volumes import VOLUME_ROWS, VolumeNetwork, concat_volume, group_volume


class _WithNarrowFeatures(Backbone):
    def __init__(self, narrow: int) -> None:
        super().__init__()
        self.lastconv = narrowing(narrow)

    def forward(self, view: Tensor) -> Tensor:
        wide = super().forward(view)
        return torch.cat([wide, self.lastconv(wide)], 1)


class GwcNetG(VolumeNetwork):
    """With the correlation volume alone."""

    head_weights = (0.5, 0.5, 0.7, 1.0)
    _narrow = 0  # each view's channels in the concatenation volume

    def __init__(self, max_disparity_px: int = 192) -> None:
        super().__init__(max_disparity_px)
        self.feature_extraction = _WithNarrowFeatures(self._narrow) if self._narrow else Backbone()
        self.dres0 = conv_pair(40 + 2 * self._narrow, last_relu=True)
        self.dres1 = conv_pair(32, last_relu=False)
        self.dres2, self.dres3, self.dres4 = (volume_hourglass() for _ in range(3))
        self.classif0, self.classif1, self.classif2, self.classif3 = (score_head() for _ in range(4))

    def estimate(self, left: Tensor, right: Tensor) -> list[Tensor]:
        return self.refine(
            self._cost(left, right),
            [self.dres2, self.dres3, self.dres4],
            [self.classif0, self.classif1, self.classif2, self.classif3],
        )

    def _cost(self, left: Tensor, right: Tensor) -> Tensor:
        extract = self.feature_extraction
        cost = in_bands(self, self._match, *on_both(self, extract, left, right), halo=2, rows=VOLUME_ROWS)
        return self.dres1(cost).add_(cost)

    def _match(self, left: Tensor, right: Tensor) -> Tensor:
        volume = group_volume(left[:, :CHANNELS], right[:, :CHANNELS], self.levels)
        if self._narrow:
            volume = torch.cat(
                [volume, concat_volume(left[:, CHANNELS:], right[:, CHANNELS:], self.levels)], 1
            )
        return self.dres0(volume)


class GwcNetGc(GwcNetG):
    """With a small concatenation volume as well."""

    _narrow = 12

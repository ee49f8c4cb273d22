"""ACVNet: Xu et al., Attention Concatenation Volume for Accurate and Efficient Stereo Matching, 2022."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, scaled_dot_product_attention

from toolkit.stereo.networks.blocks import conv_pair, score_head, volume_hourglass
from toolkit.stereo.networks.features import Backbone, narrowing, on_both
from toolkit.stereo.networks.lean import channels_last, in_bands
from toolkit.stereo.networks.volumes import VOLUME_ROWS, VolumeNetwork, concat_volume, group_volume

_WINDOW = 4
_HEADS = 16


def _windows(x: Tensor) -> Tensor:
    """(N, C, D, H, W) as (windows, 64, C)."""
    for axis in (4, 3, 2):
        x = x.unflatten(axis, (-1, _WINDOW))
    return x.permute(0, 2, 4, 6, 3, 5, 7, 1).reshape(-1, _WINDOW**3, x.shape[1])


class _WindowAttention(nn.Module):
    """Self-attention inside cubes of 4 cells a side."""

    def __init__(self, channels: int = 128) -> None:
        super().__init__()
        self.qkv_3d = nn.Linear(channels, 3 * channels)
        self.final1x1 = nn.Conv3d(channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        depth, height, width = x.shape[2:]
        behind, below, beside = (-side % _WINDOW for side in (depth, height, width))
        padded = pad(x, (0, beside, 0, below, 0, behind))
        # The authors hide the padding only where both the rows and the columns have some.
        rows, columns = height + below * (beside == 0), width + beside * (below == 0)
        real = torch.ones_like(padded[:, :1, :depth, :rows, :columns])
        real = pad(real, (0, width + beside - columns, 0, height + below - rows, 0, behind)) > 0
        mask = _windows(real).transpose(1, 2)[:, None]
        query, key, value = self.qkv_3d(_windows(padded)).unflatten(2, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        mixed = scaled_dot_product_attention(query, key, value, mask).transpose(1, 2)
        counts = (side // _WINDOW for side in padded.shape[2:])
        cubes = mixed.reshape(len(x), *counts, _WINDOW, _WINDOW, _WINDOW, -1)
        whole = cubes.permute(0, 7, 1, 4, 2, 5, 3, 6).reshape(padded.shape)
        return self.final1x1(channels_last(whole[:, :, :depth, :height, :width]))


def _patch(channels: int, dilation: int) -> nn.Conv3d:
    spread = (0, dilation, dilation)
    return nn.Conv3d(channels, channels, (1, 3, 3), 1, spread, (1, dilation, dilation), channels, bias=False)


class AcvNet(VolumeNetwork):
    """A correlation volume says where to look in a concatenation volume.

    Args:
        attention_softmax: false for weights trained with the authors' code from before 20 March 2022.
    """

    head_weights = (0.5, 0.5, 0.7, 1.0)

    def __init__(self, max_disparity_px: int = 192, attention_softmax: bool = True) -> None:
        super().__init__(max_disparity_px)
        self._attention_softmax = attention_softmax
        self.feature_extraction = Backbone()
        self.concatconv = narrowing(32)
        self.patch = _patch(40, 1)
        self.patch_l1, self.patch_l2, self.patch_l3 = _patch(8, 1), _patch(16, 2), _patch(16, 3)
        self.dres1_att_ = conv_pair(40, last_relu=False)
        self.dres2_att_ = volume_hourglass(_WindowAttention())
        self.classif_att_ = score_head()
        self.dres0, self.dres1 = conv_pair(64, last_relu=True), conv_pair(32, last_relu=False)
        self.dres2, self.dres3 = (volume_hourglass(_WindowAttention()) for _ in range(2))
        self.classif0, self.classif1, self.classif2 = (score_head() for _ in range(3))

    def estimate(self, left: Tensor, right: Tensor) -> list[Tensor]:
        scores, *narrow = self._attend(left, right)
        maps = self.refine(
            self._cost(scores, *narrow),
            [self.dres2, self.dres3],
            [self.classif0, self.classif1, self.classif2],
        )
        return [self.regress(scores), *maps] if self.training else maps

    def _attend(self, left: Tensor, right: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The attention's scores, and each view's narrow features."""
        wide = on_both(self, self.feature_extraction, left, right)
        narrow = on_both(self, self.concatconv, *wide)
        cost = in_bands(self, self._patches, *wide, halo=4, rows=VOLUME_ROWS)
        del wide
        for layer in (self.dres1_att_, self.dres2_att_, self.classif_att_):
            cost = layer(cost)
        return cost, *narrow

    def _patches(self, left: Tensor, right: Tensor) -> Tensor:
        groups = self.patch(group_volume(left, right, self.levels)).split([8, 16, 16], 1)
        layers = (self.patch_l1, self.patch_l2, self.patch_l3)
        return torch.cat([layer(channels_last(x)) for layer, x in zip(layers, groups, strict=True)], 1)

    def _cost(self, scores: Tensor, left: Tensor, right: Tensor) -> Tensor:
        attention = scores.softmax(2) if self._attention_softmax else scores
        cost = in_bands(self, self._match, attention, left, right, halo=2, rows=VOLUME_ROWS)
        return self.dres1(cost).add_(cost)

    def _match(self, attention: Tensor, left: Tensor, right: Tensor) -> Tensor:
        return self.dres0(
            channels_last(concat_volume(left, right, self.levels, blank_left=False) * attention)
        )

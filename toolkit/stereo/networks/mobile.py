"""MobileStereoNet: Shamsafar et al., Towards Lightweight Deep Networks for Stereo Matching, 2022."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from toolkit.stereo.networks.blocks import Hourglass, InvertedResidual, conv_bn, relu, score_head
from toolkit.stereo.networks.features import CHANNELS, Backbone, on_both
from toolkit.stereo.networks.lean import Chain, channels_last, in_bands
from toolkit.stereo.networks.volumes import VOLUME_ROWS, VolumeNetwork, group_volume

_WIDTH_2D = 48


def _blocks(axes: int, *channels: int, stride: int = 1, relus: int = 0) -> Chain:
    """Wide blocks from each number of channels to the next. A ReLU follows the first `relus` of them."""
    layers: list[nn.Module] = []
    for n in range(len(channels) - 1):
        layers.append(InvertedResidual(axes, channels[n], channels[n + 1], 1 if n else stride, expansion=3))
        if n < relus:
            layers.append(relu())
    return Chain(*layers)


class _MobileStereoNet(VolumeNetwork):
    """GwcNet's layout in MobileNet's blocks."""

    head_weights = (0.5, 0.5, 0.7, 1.0)

    def _add_hourglasses(self, axes: int, channels: int, scores: int) -> None:
        def block(inputs: int, outputs: int, stride: int) -> nn.Module:
            return InvertedResidual(axes, inputs, outputs, stride)

        self.encoder_decoder1, self.encoder_decoder2, self.encoder_decoder3 = (
            Hourglass(axes, channels, block, lambda n: block(n, n, 1)) for _ in range(3)
        )
        self.classif0, self.classif1, self.classif2, self.classif3 = (
            score_head(axes, channels, scores) for _ in range(4)
        )

    def estimate(self, left: Tensor, right: Tensor) -> list[Tensor]:
        return self.refine(
            self._cost(left, right),
            [self.encoder_decoder1, self.encoder_decoder2, self.encoder_decoder3],
            [self.classif0, self.classif1, self.classif2, self.classif3],
        )

    def _cost(self, left: Tensor, right: Tensor) -> Tensor:
        raise NotImplementedError


class MobileStereoNet3d(_MobileStereoNet):
    def __init__(self, max_disparity_px: int = 192) -> None:
        super().__init__(max_disparity_px)
        self.feature_extraction = Backbone(_blocks(2, 3, 32, 32, 32, stride=2))
        self.dres0, self.dres1 = _blocks(3, 40, 32, 32), _blocks(3, 32, 32, 32)
        self._add_hourglasses(3, 32, 1)

    def _cost(self, left: Tensor, right: Tensor) -> Tensor:
        extract = self.feature_extraction
        cost = in_bands(self, self._match, *on_both(self, extract, left, right), halo=2, rows=VOLUME_ROWS)
        return self.dres1(cost).add_(cost)

    def _match(self, left: Tensor, right: Tensor) -> Tensor:
        return self.dres0(group_volume(left, right, self.levels))


class MobileStereoNet2d(_MobileStereoNet):
    """Disparities are channels here, so trained weights fix the range."""

    fixed_range = True

    def __init__(self, max_disparity_px: int = 192) -> None:
        super().__init__(max_disparity_px)
        self.feature_extraction = Backbone(_blocks(2, 3, 32, 32, 32, stride=2, relus=3))
        narrowing = ((CHANNELS, 256), (256, 128), (128, 64))
        self.preconv11 = Chain(
            *(layer for sizes in narrowing for layer in (conv_bn(2, *sizes, 1), relu())), nn.Conv2d(64, 32, 1)
        )
        self.conv3d = Chain()
        for inputs, outputs, depth in ((1, 16, 8), (16, 32, 4), (32, 16, 2)):
            conv = nn.Conv3d(inputs, outputs, (depth, 3, 3), (depth, 1, 1), (0, 1, 1))
            self.conv3d.extend(Chain(conv, nn.BatchNorm3d(outputs), relu()))
        self.volume11 = Chain(conv_bn(2, 16, 1, 1), relu())
        self.dres0 = _blocks(2, self.levels, _WIDTH_2D, _WIDTH_2D, relus=2)
        self.dres1 = _blocks(2, _WIDTH_2D, _WIDTH_2D, _WIDTH_2D, relus=1)
        self._add_hourglasses(2, _WIDTH_2D, self.levels)

    def working_bytes(self, height: int, width: int) -> int:
        return 500 * height * width

    def _cost(self, left: Tensor, right: Tensor) -> Tensor:
        features = on_both(self, lambda view: self.preconv11(self.feature_extraction(view)), left, right)
        cost = self.dres0(channels_last(in_bands(self, self._volume, *features, halo=3, rows=64)))
        return self.dres1(cost).add_(cost)

    def _volume(self, left: Tensor, right: Tensor) -> Tensor:
        """One learnt score for each disparity, from the two views' channels in turn where they overlap."""
        width = left.shape[-1]
        left, right = left.contiguous(), right.contiguous()
        scores = []
        for level in range(min(self.levels, width)):
            woven = torch.stack([left[..., level:], right[..., : width - level]], 2).flatten(1, 2)
            scores.append(pad(self.volume11(self.conv3d(woven[:, None])[:, :, 0]), (level, 0)))
        return pad(torch.cat(scores, 1), (0, 0, 0, 0, 0, self.levels - len(scores)))

"""PSMNet: Chang and Chen, Pyramid Stereo Matching Network, 2018."""

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, batch_norm, interpolate, pad

from toolkit.stereo.networks.base import Margins
from toolkit.stereo.networks.blocks import conv_bn, conv_bn_relu, conv_pair, relu, score_head, up_bn
from toolkit.stereo.networks.features import Backbone, narrowing, on_both
from toolkit.stereo.networks.lean import Chain, channels_last, in_bands, precise
from toolkit.stereo.networks.volumes import VOLUME_ROWS, VolumeNetwork, concat_volume

_MIN_BATCH_VALUES = 16


class _Pool(nn.Module):
    """Averages squares of `side`, or the whole of a side that is shorter."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self._side = side

    def forward(self, x: Tensor) -> Tensor:
        # Arithmetic in place of min(), which an export would fix at one image size.
        below, beside = ((self._side - size) * (size < self._side) for size in x.shape[-2:])
        share = (self._side - below) * (self._side - beside) / self._side**2
        return avg_pool2d(pad(x, (0, beside, 0, below)), self._side) / share


class _PooledNorm(nn.BatchNorm2d):
    """Keeps to its running statistics where small crops pool to too few values to have any."""

    def forward(self, input: Tensor) -> Tensor:
        if input[:, 0].numel() >= _MIN_BATCH_VALUES:
            return super().forward(input)
        return batch_norm(input, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)


class _PyramidFeatures(Backbone):
    def __init__(self, align_corners: bool) -> None:
        super().__init__()
        self._align_corners = align_corners
        self.branch1, self.branch2, self.branch3, self.branch4 = (
            Chain(_Pool(side), Chain(nn.Conv2d(128, 32, 1, bias=False), _PooledNorm(32)), relu())
            for side in (64, 32, 16, 8)
        )
        self.lastconv = narrowing(32)

    def forward(self, view: Tensor) -> Tensor:
        second, _, last = self.stages(view)
        context = [
            interpolate(branch(last), last.shape[-2:], mode="bilinear", align_corners=self._align_corners)
            for branch in (self.branch4, self.branch3, self.branch2, self.branch1)
        ]
        return self.lastconv(torch.cat([second, last, *context], 1))


class _LinkedHourglass(nn.Module):
    """An hourglass whose half-size maps are tied to those of the ones before it."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = conv_bn_relu(3, 32, 64, 2)
        self.conv2 = conv_bn(3, 64, 64)
        self.conv3 = conv_bn_relu(3, 64, 64, 2)
        self.conv4 = conv_bn_relu(3, 64, 64)
        self.conv5 = up_bn(3, 64, 64)
        self.conv6 = up_bn(3, 64, 32)

    def forward(self, x: Tensor, links: tuple[Tensor, Tensor] | None) -> tuple[Tensor, Tensor]:
        """The first hourglass's encoder map and this one's decoder map, from which `conv6` goes on."""
        down = self.conv2(self.conv1(x))
        down = (down if links is None else down.add_(links[1])).relu_()
        first = down if links is None else links[0]
        return first, self.conv5(self.conv4(self.conv3(down))).add_(first).relu_()


class PsmNet(VolumeNetwork):
    """The stacked-hourglass model.

    Args:
        align_corners: enlarge as PyTorch did before 0.4, which the weights of 2018 need.
        scale: a factor on the disparity, which the Scene Flow weights of 2018 need.
        normalise: false takes pixels from 0 to 255 as they are, as the NeRF-supervised weights do.
    """

    head_weights = (0.5, 0.7, 1.0)

    def __init__(
        self,
        max_disparity_px: int = 192,
        align_corners: bool = False,
        scale: PositiveFloat = 1.0,
        normalise: bool = True,
    ) -> None:
        super().__init__(max_disparity_px)
        self.align_corners = align_corners
        self._scale, self._normalise = scale, normalise
        self.feature_extraction = _PyramidFeatures(align_corners)
        self.dres0, self.dres1 = conv_pair(64, last_relu=True), conv_pair(32, last_relu=False)
        self.dres2, self.dres3, self.dres4 = (_LinkedHourglass() for _ in range(3))
        self.classif1, self.classif2, self.classif3 = (score_head() for _ in range(3))

    def prepare(self, view: Tensor, margins: Margins) -> Tensor:
        return (
            super().prepare(view, margins) if self._normalise else channels_last(pad(precise(view), margins))
        )

    def estimate(self, left: Tensor, right: Tensor) -> list[Tensor]:
        features = on_both(self, self.feature_extraction, left, right)
        start = in_bands(self, self._match, *features, halo=2, rows=VOLUME_ROWS)
        cost = start = self.dres1(start).add_(start)
        links = None
        scores: list[Tensor] = []
        for hourglass, head in (
            (self.dres2, self.classif1),
            (self.dres3, self.classif2),
            (self.dres4, self.classif3),
        ):
            links = hourglass(cost, links)
            del cost  # before the next is made
            cost = hourglass.conv6(links[1]).add_(start)
            scores.append(head(cost) + (scores[-1] if scores else 0))
        return [self._scale * self.regress(score) for score in (scores if self.training else scores[-1:])]

    def _match(self, left: Tensor, right: Tensor) -> Tensor:
        return self.dres0(concat_volume(left, right, self.levels))

"""GC-Net (Kendall et al., 2017): 3D convolutions over joined features, and a soft argmin."""

from itertools import pairwise

from torch import Tensor, nn

from toolkit.stereo.networks.blocks import conv_bn_relu, conv_pair, relu, up_bn
from toolkit.stereo.networks.features import on_both
from toolkit.stereo.networks.lean import Chain, in_bands
from toolkit.stereo.networks.volumes import concat_volume, soft_argmax
from toolkit.stereo.survey.parts import SurveyNetwork, layer, residuals

_CHANNELS = 64, 64, 64, 128  # of the volumes below the first, each half as large


class GcNet(SurveyNetwork):
    multiple, range_step = 32, 32
    footprint = 300, 60

    def __init__(self, max_disparity_px: int = 192) -> None:
        super().__init__(max_disparity_px)
        self.unary = Chain(layer(3, 32, 5, 2), residuals(32, 32, 8), nn.Conv2d(32, 32, 3, padding=1))
        self.top = conv_pair(64, last_relu=True)
        self.downs = nn.ModuleList(conv_bn_relu(3, a, b, 2) for a, b in pairwise((64, *_CHANNELS)))
        self.pairs = nn.ModuleList(Chain(conv_bn_relu(3, n, n), conv_bn_relu(3, n, n)) for n in _CHANNELS)
        self.ups = nn.ModuleList(Chain(*up_bn(3, a, b), relu()) for a, b in pairwise((*_CHANNELS[::-1], 32)))
        self.costs = nn.ConvTranspose3d(32, 1, 3, 2, 1, 1, bias=False)

    def estimate(self, left: Tensor, right: Tensor) -> list[Tensor]:
        x = concat_volume(*on_both(self, self.unary, left, right), self.max_disparity_px // 2, False)
        skips = [in_bands(self, self.top, x, halo=2, rows=16)]
        for down, pair in zip(self.downs, self.pairs, strict=True):
            skips.append(pair(x := down(x)))
        x = skips.pop()
        for up in self.ups:
            x = up(x) + skips.pop()
        return [
            soft_argmax(self, -self.costs(x)[:, 0], (self.max_disparity_px, left.shape[-2], left.shape[-1]))
        ]

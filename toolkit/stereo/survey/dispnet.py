"""DispNetC (Mayer et al., 2016): a 2D encoder and decoder about a correlation along the rows."""

from torch import Tensor, nn

from toolkit.stereo.networks.blocks import relu, up_bn
from toolkit.stereo.networks.features import on_both
from toolkit.stereo.networks.lean import Chain, precise
from toolkit.stereo.survey.parts import SurveyNetwork, correlation, joined, layer, resized

_OUTPUT_PX = 8.0  # the unit of each prediction


class _Expansion(nn.Module):
    """Doubles the size, and takes in the encoder's features and the coarser prediction."""

    def __init__(self, inputs: int, skipped: int, outputs: int) -> None:
        super().__init__()
        self.up = Chain(*up_bn(2, inputs, outputs), relu())
        self.merge = layer(outputs + skipped + 1, outputs)
        self.predict = nn.Conv2d(outputs, 1, 3, padding=1)

    def forward(self, x: Tensor, skip: Tensor, coarser: Tensor) -> tuple[Tensor, Tensor]:
        x = self.merge(joined(self.up(x), skip, resized(coarser, skip)))
        return x, self.predict(x)


class DispNetC(SurveyNetwork):
    multiple, range_step, fixed_range = 64, 4, True
    head_weights = (0.05, 0.05, 0.1, 0.2, 0.5, 1.0)
    footprint = 600, 0

    def __init__(self, max_disparity_px: int = 192) -> None:
        super().__init__(max_disparity_px)
        self.first, self.second = layer(3, 64, 7, 2), layer(64, 128, 5, 2)
        self.redirect = layer(128, 64, 1)
        shapes = (self.levels + 64, 256, 5), (256, 512, 3), (512, 512, 3), (512, 1024, 3)
        self.contractions = nn.ModuleList(Chain(layer(a, b, k, 2), layer(b, b)) for a, b, k in shapes)
        self.predict = nn.Conv2d(1024, 1, 3, padding=1)
        shapes_up = (1024, 512, 512), (512, 512, 256), (256, 256, 128), (128, 128, 64), (64, 64, 32)
        self.expansions = nn.ModuleList(_Expansion(*shape) for shape in shapes_up)

    def estimate(self, left: Tensor, right: Tensor) -> list[Tensor]:
        half, half_right = on_both(self, self.first, left, right)
        quarter, quarter_right = on_both(self, self.second, half, half_right)
        skips = [half, quarter]
        x = joined(correlation(quarter, quarter_right, self.levels), self.redirect(quarter))
        for contraction in self.contractions:
            skips.append(x := contraction(x))
        maps = [self.predict(skips.pop())]
        for expansion in self.expansions:
            x, finer = expansion(x, skips.pop(), maps[-1])
            maps.append(finer)
        return [_OUTPUT_PX * resized(precise(each), left)[:, 0] for each in maps]

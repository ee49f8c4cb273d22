"""From cells to pixels. A pixel takes the disparity of one surface, never a blend of two."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from toolkit.segmentation.ridge.layout import CELL_PX
from toolkit.stereo.networks.blocks import conv_bn

_PIXELS = CELL_PX**2
_PICK_PIXELS = torch.eye(3 * _PIXELS).view(-1, 3, CELL_PX, CELL_PX)
_CHANNELS = 32
_SAME_SURFACE_PX = 0.75


class Upsampling(nn.Module):
    """Offers each pixel three disparities: its cell's, and the highest and lowest next to that."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.read = conv_bn(2, channels + 8, _CHANNELS, 1)
        self.around = conv_bn(2, _CHANNELS, _CHANNELS)
        self.fit = nn.Conv2d(_CHANNELS, 3 * _PIXELS, 1)
        self.cues = nn.Conv2d(_CHANNELS, 2, 1)
        nn.init.zeros_(self.cues.weight)

    def forward(self, own_px: Tensor, features: Tensor, left: Tensor, wood: Tensor) -> tuple[Tensor, Tensor]:
        """The choices, (N, 3, h, w), and logits that each is right for each pixel, (N, 3, 16, h, w).

        `wood` is ridge's logit for each pixel, (N, 16, h, w).
        """
        near_px, far_px = functional.max_pool2d(own_px, 3, 1, 1), -functional.max_pool2d(-own_px, 3, 1, 1)
        steps_px = torch.cat([near_px - own_px, own_px - far_px], 1)
        steps = torch.cat([(steps_px / scale_px).clamp(max=1) for scale_px in (1, 2, 6, 24)], 1)
        hidden = self.read(torch.cat([features, 2 * steps], 1)).relu()
        hidden = hidden + self.around(hidden).relu()

        choices_px, span_px = torch.cat([own_px, near_px, far_px], 1), near_px - far_px + 1
        by_colour, by_wood = (self.cues(hidden) + 1).split(1, 1)
        nearness = by_colour * _colour_cue(left, own_px, span_px) + by_wood * (wood / 3).tanh()
        sides = (2 * choices_px - near_px - far_px) / span_px
        count, _, rows, columns = own_px.shape
        fits = self.fit(hidden).reshape(count, 3, _PIXELS, rows, columns)
        return choices_px, fits + sides[:, :, None] * nearness[:, None]


def _colour_cue(left: Tensor, own_px: Tensor, span_px: Tensor) -> Tensor:
    """A guided filter: from -1 to 1, how much a pixel's colour is that of the nearer cells around it."""

    def mean(values: Tensor) -> Tensor:
        return functional.avg_pool2d(values, 3, 1, 1, count_include_pad=False)

    # As pixel_unshuffle, which takes ONNX Runtime several times as long.
    planes = functional.conv2d(left, _PICK_PIXELS.to(left), stride=CELL_PX).split(_PIXELS, 1)
    colour = torch.cat([plane.mean(1, keepdim=True) for plane in planes], 1)
    centre = mean(colour)
    spread = (mean(colour * colour) - centre * centre).sum(1, keepdim=True) + 20
    slopes = 4 * (mean(colour * own_px) - centre * mean(own_px)) / (spread * span_px)
    red, green, blue = (plane * slope for plane, slope in zip(planes, slopes.split(1, 1), strict=True))
    return (red + green + blue - (slopes * centre).sum(1, keepdim=True)).tanh()


def to_pixels(choices_px: Tensor, fits: Tensor) -> tuple[Tensor, Tensor]:
    """Disparity and confidence, each (N, 1, H, W), from what `Upsampling` gives."""
    own_px, near_px, far_px = choices_px.split(1, 1)
    own, near, far = fits.unbind(1)
    best = torch.maximum(own, torch.maximum(near, far))
    # Arithmetic on signs, since ONNX Runtime's Where is slow.
    other_px = far_px - own_px + (near - far).relu().sign() * (near_px - far_px)
    chosen_px = functional.pixel_shuffle(own_px + (best - own).sign() * other_px, CELL_PX)
    slope_px = functional.interpolate(own_px, scale_factor=float(CELL_PX), mode="bilinear") - chosen_px
    disparity_px = chosen_px + slope_px * (slope_px.abs() < _SAME_SURFACE_PX)
    return disparity_px, functional.pixel_shuffle(best.sigmoid(), CELL_PX)

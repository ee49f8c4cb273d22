"""wood-lite: the first blocks of ResNet-18, a small dense decoder, and a depth tied to the measured one."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from toolkit.camera.rgbd import CUT_OFF_M
from toolkit.occlusion.models import Card
from toolkit.occlusion.networks.base import WoodNetwork, conv, doubled

ENCODER = "resnet18.a1_in1k"
_NEARBY_PX = 9
# The planes at half resolution, in which a plane of full resolution counts four times.
_CUES = 4 * 3 + 4  # colour, and four views of the depth
_MAPS = [4, 1, 2, 1]  # the logits of wood and of being in sight, the weights of two anchors, and a residual
_FINE = 48


class WoodLite(WoodNetwork):
    """Its head holds the logit of wood, the logit of that wood being in sight, and its log depth.

    Colour comes in, and wood goes out, at full resolution, folded into channels. All else is at half of it.
    The depth blends the pixel's own reading with the nearest reading around it, and adds a residual,
    so visible wood is right from the first step.
    """

    def __init__(self, card: Card, pretrained: bool = False) -> None:
        super().__init__(card)
        part = timm.create_model(ENCODER, pretrained=pretrained).get_submodule
        self.stem = nn.Sequential(part("conv1"), part("bn1"), part("maxpool"), part("act1"))
        self.to_4, self.to_8, self.to_16 = (part(f"layer{stage}.0") for stage in (1, 2, 3))
        self.fine = conv(4 * _CUES, _FINE)
        self.fine_to_4 = conv(_FINE, 64, stride=2)[:2]
        nn.init.constant_(self.fine_to_4.get_parameter("1.weight"), 0.2)
        self.narrow = conv(256, 96, 1)
        self.context = nn.ModuleList(conv(96, 96, dilation=dilation) for dilation in (1, 2, 3))
        self.from_16, self.skip_8 = conv(96, 64, 1), conv(128, 64, 1)
        self.mix_8 = nn.Sequential(conv(64, 64), conv(64, 64, dilation=2))
        self.mix_4 = nn.Sequential(conv(64, 64), conv(64, _FINE))
        self.mix_2 = conv(_FINE, _FINE)
        self.head = nn.Conv2d(_FINE, 4 * sum(_MAPS), 3, padding=1)
        self.head.weight = nn.Parameter(self.head.weight.detach() * 0.1)
        self.head.bias = nn.Parameter(torch.tensor([*[-1.5] * 4, 0.5, 2, 1, 0]).repeat_interleave(4))

    def heads(self, frame: Tensor) -> list[Tensor]:
        colour, depth_m = self.split(frame)
        depth_m = depth_m[..., 1::2, 1::2]
        own = depth_m[:, 1:].log()
        nearby = -functional.max_pool2d(-own, (1, _NEARBY_PX), 1, (0, _NEARBY_PX // 2))
        nearby = -functional.max_pool2d(-nearby, (_NEARBY_PX, 1), 1, (_NEARBY_PX // 2, 0))
        hole = (depth_m[:, :1] >= CUT_OFF_M).to(own.dtype)
        views = [2 * (own - 1), 2 * hole - 0.5, (own - nearby).mul(6).tanh() * 2, 2 * (nearby - 1)]
        cues = functional.pixel_unshuffle(torch.cat([functional.pixel_unshuffle(colour, 2), *views], 1), 2)
        at_2 = self.fine(cues.contiguous(memory_format=torch.channels_last))
        at_4 = self.to_4(self.stem(functional.avg_pool2d(colour, 2)) + self.fine_to_4(at_2))
        at_8 = self.to_8(at_4)
        at_16 = self.narrow(self.to_16(at_8))
        for layer in self.context:
            at_16 = at_16 + layer(at_16)
        at_8 = self.skip_8(at_8) + doubled(self.from_16(at_16))
        at_4 = self.mix_4(at_4 + doubled(at_8 + self.mix_8(at_8)))
        maps = functional.pixel_shuffle(self.head(self.mix_2(at_2 + doubled(at_4))), 2).float().contiguous()
        wood, in_sight, weights, residual = maps.split(_MAPS, 1)
        of_own, of_nearby = weights.sigmoid().split(1, 1)
        anchor = of_own * own + (1 - of_own) * (of_nearby * nearby + (1 - of_nearby))
        coarse = torch.cat([in_sight, anchor + 0.25 * residual], 1)
        return [torch.cat([functional.pixel_shuffle(wood, 2), doubled(coarse)], 1)]

    def decode(self, head: Tensor, frame: Tensor) -> Tensor:
        wood, in_sight, log_depth = head.split(1, 1)
        return torch.cat([wood.sigmoid(), log_depth.exp().clamp(0.1, CUT_OFF_M), in_sight.sigmoid()], 1)

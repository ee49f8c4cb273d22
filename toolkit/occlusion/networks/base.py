"""What all wood networks share."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from toolkit.camera.rgbd import CUT_OFF_M
from toolkit.occlusion.models import Card


def conv(inputs: int, outputs: int, size: int = 3, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, dilation * (size // 2), dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0, mode="nearest")


def full_precision(features: Tensor) -> torch.autocast:
    """A block outside mixed precision, on the device of `features`."""
    return torch.autocast("cuda" if features.is_cuda else "cpu", enabled=False)


class WoodNetwork(nn.Module):
    """Takes (N, 5, H, W) as `inputs.network_input` gives it; H and W are multiples of `PAD_PX`.

    As it stands this is a regression, whose heads are depths over the cut-off.
    """

    def __init__(self, card: Card) -> None:
        super().__init__()
        self.card = card

    def channels(self, *full: int) -> list[int]:
        return [max(round(count * self.card.width / 4) * 4, 4) for count in full]

    def split(self, frame: Tensor) -> tuple[Tensor, Tensor]:
        """Normalised colour and both depths in metres. An input that the model is denied is blank."""
        colour, depth_m = (frame[:, :3] - 115.0) * (1 / 58.0), frame[:, 3:].clamp(0.1, CUT_OFF_M)
        if self.card.inputs == "depth":
            colour = torch.zeros_like(colour)
        return colour, torch.full_like(depth_m, CUT_OFF_M) if self.card.inputs == "rgb" else depth_m

    def early_fusion(self, frame: Tensor) -> Tensor:
        """(N, 4, H, W): colour and normalised depth."""
        colour, depth_m = self.split(frame)
        return torch.cat([colour, (depth_m[:, :1] - 5.0) * (1 / 3.0)], 1)

    def heads(self, frame: Tensor) -> list[Tensor]:
        """What the losses see, the final head last."""
        raise NotImplementedError

    def decode(self, head: Tensor, frame: Tensor) -> Tensor:
        """(N, 3, H, W): a score of wood from 0 to 1, its depth in metres, and whether it may be in sight."""
        share = head.clamp(0.01, 1.0)
        return torch.cat([1 - share, share * CUT_OFF_M, torch.ones_like(share)], 1)

    def forward(self, frame: Tensor) -> Tensor:
        return self.decode(self.heads(frame)[-1].float(), frame)

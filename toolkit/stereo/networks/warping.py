"""Following a disparity map into the other view. Views are (N, C, H, W), and maps are (N, H, W)."""

import torch
from torch import Tensor
from torch.nn import functional


def warp(view: Tensor, disparity_px: Tensor) -> Tensor:
    """`view` sampled at x - disparity along each row. Beyond the frame, its edge repeats."""
    width = view.shape[-1]
    x = _matches(disparity_px).clamp(0, width - 1)[:, None]
    before = x.detach().nan_to_num().long().expand_as(view)
    return torch.lerp(view.gather(3, before), view.gather(3, (before + 1).clamp(max=width - 1)), x - before)


def visible(disparity_px: Tensor) -> Tensor:
    """Where the right view shows the left one's pixel, if this map is true.

    A pixel is hidden when any pixel to its right lands on or to the left of its own match.
    """
    x = _matches(disparity_px.detach())
    leftmost = functional.pad(x[..., 1:], (0, 1), value=torch.inf).flip(-1).cummin(-1).values.flip(-1)
    return (x >= 0) & (x < leftmost)


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)


def _matches(disparity_px: Tensor) -> Tensor:
    return torch.arange(disparity_px.shape[-1], device=disparity_px.device) - disparity_px

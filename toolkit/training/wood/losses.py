"""The paper's losses, on depths over the cut-off or on a mask's logits, and wood-lite's own."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from toolkit.camera.rgbd import CUT_OFF_M

_LEAST = 0.01  # the depth, over the cut-off, below which no logarithm is taken
_SMOOTH_BELOW = 0.1
_cross_entropy = functional.binary_cross_entropy_with_logits


def rmse(predicted: Tensor, true: Tensor) -> Tensor:
    return (functional.mse_loss(predicted, true) + 1e-12).sqrt()


def log_rmse(predicted: Tensor, true: Tensor) -> Tensor:
    """The logarithm goes on as its tangent below `_LEAST`, so a negative depth is still pulled up."""
    held = predicted.clamp(min=_LEAST)
    return rmse(held.log() + (predicted - held) / _LEAST, true.clamp(min=_LEAST).log())


def mse_with_cross_entropy(predicted: Tensor, true: Tensor) -> Tensor:
    """The mask is the depth's own: wood is what lies clearly before the cut-off."""
    mask_loss = _cross_entropy((0.9 - predicted) * 20, (true < 1).float())
    return functional.mse_loss(predicted, true) + 0.1 * mask_loss


class AdaptiveSmoothL1(nn.Module):
    """Smooth L1 whose switch follows the running mean of the error less its variance (Fu et al. 2019)."""

    def __init__(self) -> None:
        super().__init__()
        self.moments: Tensor
        self.register_buffer("moments", torch.tensor([_SMOOTH_BELOW, 0.0]))

    def forward(self, predicted: Tensor, true: Tensor) -> Tensor:
        error = (predicted - true).detach().abs()
        self.moments.lerp_(torch.stack([error.mean(), error.var(correction=0)]), 0.1)
        switch = float((self.moments[0] - self.moments[1]).clamp(1e-3, _SMOOTH_BELOW))
        return functional.smooth_l1_loss(predicted, true, beta=switch)


def tversky(logits: Tensor, wood: Tensor, missed: float = 0.7) -> Tensor:
    """`missed` weighs missed wood, and the rest false wood. A half is the Dice loss."""
    score = logits.sigmoid()
    return 1 - ((score * wood).sum() + 1) / (missed * wood.sum() + (1 - missed) * score.sum() + 1)


def focal(logits: Tensor, wood: Tensor) -> Tensor:
    each = _cross_entropy(logits, wood, reduction="none")
    return ((1 - (-each).exp()) ** 2 * each).mean()


def pixel_loss(name: str) -> Callable[[Tensor, Tensor], Tensor]:
    table: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
        "mse": functional.mse_loss,
        "rmse": rmse,
        "log-rmse": log_rmse,
        "smooth-l1": partial(functional.smooth_l1_loss, beta=_SMOOTH_BELOW),
        "adaptive-smooth-l1": AdaptiveSmoothL1(),
        "mse-ce": mse_with_cross_entropy,
        "cross-entropy": _cross_entropy,
        "dice": partial(tversky, missed=0.5),
        "focal": focal,
        "tversky": tversky,
    }
    return table[name]


class WoodLoss(nn.Module):
    """Named terms for a network's heads and a `Windows` target."""

    def __init__(self, name: str, kind: str) -> None:
        super().__init__()
        self.name, self.kind = name, kind
        self.pixel_loss = pixel_loss("mse" if name == "mixture" else name)

    def forward(self, heads: list[Tensor], target: Tensor) -> dict[str, Tensor]:
        true, hidden = target[:, :1] / CUT_OFF_M, target[:, 1:]
        wood = (true < 1).float()
        if self.kind == "mask":
            return {self.name: self.pixel_loss(heads[-1], wood)}
        if self.kind == "regression":
            strides = (true.shape[-1] // head.shape[-1] for head in heads)
            return {
                f"{self.name} at stride {stride}": self.pixel_loss(head, functional.avg_pool2d(true, stride))
                for head, stride in zip(heads, strides, strict=True)
            }
        logits, in_sight, log_depth = heads[-1].split(1, 1)
        hedged = 1 - logits.sigmoid() * (1 - log_depth.clamp(max=3).exp() / CUT_OFF_M)
        on_wood = wood / wood.sum().clamp(min=1)
        sight = 0.1 * (_cross_entropy(in_sight, 1 - hidden, reduction="none") * on_wood).sum()
        if self.name != "mixture":
            return {self.name: self.pixel_loss(hedged, true), "sight": 0.1 * sight}
        return {
            "wood": _cross_entropy(logits, wood),
            "depth": 0.5 * ((log_depth - target[:, :1].log()).abs() * on_wood).sum(),
            "sight": sight,
            "mse": 4 * self.pixel_loss(hedged, true),
        }

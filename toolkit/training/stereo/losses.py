"""Losses of one predicted map. Views are (N, 3, H, W) from 0 to 1, and maps are (N, H, W)."""

import torch
from torch import Tensor
from torch.nn import functional

from toolkit.stereo.networks.warping import visible, warp, weighted_mean

_SSIM_SHARE = 0.85
_NERF_PHOTOMETRIC = 0.1
_SMOOTHNESS = 0.01
_NEAR_REACH_PX, _NEAR_STEP_PX = 8, 4.0
_PYRAMID = (1, 2, 4, 8)


def label_loss(found_px: Tensor, label_px: Tensor, smooth: bool, near_weight: float = 1.0) -> Tensor:
    """The mean L1 or smooth L1 error over the pixels whose label is not NaN.

    Those that stand well in front of something close by, as a thin branch does, count `near_weight` times.
    """
    error = functional.smooth_l1_loss(found_px, label_px.nan_to_num(), reduction="none", beta=float(smooth))
    weights = label_px.isfinite().float()
    if near_weight != 1:
        behind_px = -label_px.nan_to_num(torch.inf)
        for window in (1, 2 * _NEAR_REACH_PX + 1), (2 * _NEAR_REACH_PX + 1, 1):
            behind_px = functional.max_pool2d(behind_px, window, 1, (window[0] // 2, window[1] // 2))
        weights = torch.where(label_px + behind_px > _NEAR_STEP_PX, near_weight, weights)
    return weighted_mean(error, weights)


def nerf_losses(
    found_px: Tensor, label_px: Tensor, confidence: Tensor, views: tuple[Tensor, Tensor, Tensor]
) -> dict[str, Tensor]:
    """Tosi et al.: the rendered label where it is trusted, and the triplet's colours where it is not.

    `views` are the outer, centre and right one. What is hidden on one side of the centre shows on the
    other, so each pixel takes the better side; it counts only if warping has improved on standing still.
    """
    outer, centre, right = views
    trust = confidence * label_px.isfinite()

    def better_side(from_outer: Tensor, from_right: Tensor) -> Tensor:
        return torch.minimum(photometric(centre, from_outer, 7), photometric(centre, from_right, 7))

    warped = better_side(warp(outer, -found_px), warp(right, found_px))
    return {
        "label": (trust * (found_px - label_px.nan_to_num()).abs()).mean(),
        "triplet": _NERF_PHOTOMETRIC
        * weighted_mean((1 - trust) * warped, warped < better_side(outer, right)),
    }


def self_losses(found_px: Tensor, left: Tensor, right: Tensor) -> dict[str, Tensor]:
    """The views must agree wherever the right one shows the pixel, and disparity must follow image edges.

    They are compared at four scales, since one scale only pulls on errors of about a pixel of its own.
    """
    right, seen = exposed_like(right, left), visible(found_px)
    errors = []
    for step in (step for step in _PYRAMID if step == 1 or 4 * step <= min(found_px.shape[1:])):
        warped = warp(_blurred(right, step), found_px)
        target, warped = (functional.avg_pool2d(view, step) for view in (_blurred(left, step), warped))
        errors.append(
            weighted_mean(photometric(target, warped, 3), functional.avg_pool2d(seen.float(), step))
        )
    return {"photometric": torch.stack(errors).mean(), "smoothness": _SMOOTHNESS * _roughness(found_px, left)}


def exposed_like(view: Tensor, other: Tensor) -> Tensor:
    """`view` with the mean colour of `other`: two cameras never expose quite alike."""
    return view * (other.mean((2, 3), keepdim=True) + 0.01) / (view.mean((2, 3), keepdim=True) + 0.01)


def photometric(first: Tensor, second: Tensor, window_px: int) -> Tensor:
    """Each pixel's mix of structural dissimilarity and absolute difference."""
    moments = _box(torch.cat([first, second, first**2 + second**2, first * second], 1), window_px)
    mean_1, mean_2, squares, product = moments.chunk(4, 1)
    means, mean_squares = mean_1 * mean_2, mean_1**2 + mean_2**2
    ssim = (2 * means + 1e-4) * (2 * (product - means) + 9e-4)
    ssim = ssim / ((mean_squares + 1e-4) * (squares - mean_squares + 9e-4))
    return torch.lerp((first - second).abs(), ((1 - ssim) / 2).clamp(0, 1), _SSIM_SHARE).mean(1)


def _box(values: Tensor, side_px: int) -> Tensor:
    padded = functional.pad(values, (side_px // 2,) * 4, "replicate")
    return functional.avg_pool2d(functional.avg_pool2d(padded, (1, side_px), 1), (side_px, 1), 1)


def _blurred(view: Tensor, step: int) -> Tensor:
    return view if step == 1 else _box(view, step + 1)


def _roughness(disparity_px: Tensor, view: Tensor) -> Tensor:
    steps = (
        disparity_px.diff(dim=axis).abs() * torch.exp(-10 * view.diff(dim=axis).abs().mean(1))
        for axis in (-1, -2)
    )
    return torch.stack([step.mean() for step in steps]).sum()

"""What the stereo head is taught. Every pixel counts, though most of the work is done on cells."""

import torch
from torch import Tensor
from torch.nn import functional

from toolkit.segmentation.ridge.layout import CELL_PX
from toolkit.stereo.joint_layout import HIGHEST_PX, LEVELS
from toolkit.training.joint.network import Estimate

_BRANCH_WEIGHT = 6.0
RIGHT_PX = 1.0  # 2 px at 1080p
_OTHER_SURFACE_PX = 1.5


def stereo_losses(estimate: Estimate, disparity_px: Tensor, branch: Tensor) -> dict[str, Tensor]:
    """Named losses against (N, H, W) truth, which is NaN where unknown, and a mask of the branches."""
    weight = disparity_px.isfinite() * (1 + (_BRANCH_WEIGHT - 1) * branch.float())
    disparity_px = disparity_px.nan_to_num(0, 0, 0)
    columns = torch.arange(disparity_px.shape[-1], device=disparity_px.device)
    findable = (disparity_px > HIGHEST_PX + 1 - LEVELS) & (disparity_px < columns.clamp(max=HIGHEST_PX))
    truth_px, weight, matched = (
        functional.pixel_unshuffle(values[:, None], CELL_PX)
        for values in (disparity_px, weight, weight * findable)
    )
    level, matched_last = (HIGHEST_PX - truth_px).permute(0, 2, 3, 1), matched.permute(0, 2, 3, 1)
    off_px = (estimate.cells_px[:, :, None] - truth_px[:, None]).abs().clamp(max=_OTHER_SURFACE_PX)
    fits = (2.5 - 2 * (estimate.choices_px[:, :, None] - truth_px[:, None]).abs() / RIGHT_PX).clamp(0, 1)
    misfit = functional.binary_cross_entropy_with_logits(estimate.fits, fits, reduction="none")
    return {
        "fine": 0.25 * (_surprise(estimate.fine, level) * matched_last).mean(),
        "coarse": (_surprise(estimate.coarse, level / 2 - 0.25) * matched_last).mean(),
        "cells": 2 * (off_px * matched[:, None]).mean(),
        "fits": 3 * (misfit * weight[:, None]).mean(),
    }


def _surprise(logits: Tensor, level: Tensor) -> Tensor:
    """Cross-entropy of (..., levels) logits for each of (..., n) fractional levels."""
    logs = logits.float().log_softmax(-1)
    level = level.clamp(0, logits.shape[-1] - 1.001)
    below = level.long()
    return -torch.lerp(logs.gather(-1, below), logs.gather(-1, below + 1), level - below)

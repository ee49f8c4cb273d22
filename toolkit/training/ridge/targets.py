"""What the network should answer for a crop, and the loss that holds it to that."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from toolkit.base.arrays import Array
from toolkit.base.jit import kernel
from toolkit.segmentation.ridge.layout import (
    BIN_RAD,
    BINS,
    CELL_PX,
    FIELDS,
    MASKS_AT,
    OFFSET,
    PRESENCE,
    RADIUS,
    RADIUS_UNIT_PX,
    REACH_PER_RADIUS,
    REACH_PX,
    TURN,
)
from toolkit.training.ridge.frames import KNOWN


def target_maps(cover: Array, lines: Array) -> tuple[Array, Array]:
    """The wanted output (H/4, W/4, CHANNELS), with chances for logits, and each cell's weight."""
    rows, columns = cover.shape[0] // CELL_PX, cover.shape[1] // CELL_PX
    cells = cover.reshape(rows, CELL_PX, columns, CELL_PX, 3).transpose(0, 2, 4, 1, 3)
    cells = cells.reshape(rows, columns, 3, -1) * np.float32(1 / 255)
    slots = np.zeros((rows, columns, FIELDS, BINS), np.float32)
    _paint_lines(slots, lines)
    parts = slots.reshape(rows, columns, -1), cells[:, :, :KNOWN].reshape(rows, columns, -1)
    return np.concatenate(parts, axis=2), cells[:, :, KNOWN].mean(axis=2) ** 4


@kernel
def _paint_lines(slots: Array, lines: Array) -> None:
    """Presence fades with distance and angle; where two lines want a slot, the surer one gets it."""
    for x, y, dx, dy, radius in lines:
        reach = REACH_PX + REACH_PER_RADIUS * radius
        span = 1.3 * reach + 1
        angle = math.atan2(dy, dx) % math.pi
        for row in range(max(0, int((y - span) / CELL_PX)), min(len(slots), int((y + span) / CELL_PX) + 1)):
            first, last = int((x - span) / CELL_PX), int((x + span) / CELL_PX)
            for column in range(max(0, first), min(slots.shape[1], last + 1)):
                to_x, to_y = x - (column + 0.5) * CELL_PX, y - (row + 0.5) * CELL_PX
                if abs(to_x * dx + to_y * dy) > 1.0:
                    continue
                near = min(1.0, (1.3 - abs(to_y * dx - to_x * dy) / reach) / 0.6)
                for unwrapped in range(int(angle / BIN_RAD), int(angle / BIN_RAD) + 2):
                    turn, slot = angle / BIN_RAD - unwrapped, unwrapped % BINS
                    presence = near * min(1.0, 2.5 * (1 - abs(turn)))
                    cell = slots[row, column]
                    if presence > cell[PRESENCE, slot]:
                        facing = (slot + turn) * BIN_RAD
                        cell[PRESENCE, slot] = presence
                        cell[OFFSET, slot] = (to_y * math.cos(facing) - to_x * math.sin(facing)) / reach
                        cell[TURN, slot] = turn
                        cell[RADIUS, slot] = math.log(radius / RADIUS_UNIT_PX)


def ridge_losses(maps: Tensor, wanted: Tensor, weight: Tensor) -> dict[str, Tensor]:
    """The terms of the loss for outputs (N, CHANNELS, h, w) and a batch of `target_maps`."""
    found = maps.permute(0, 2, 3, 1).flatten(0, 2)
    wanted, weight = wanted.flatten(0, 2), weight.reshape(-1, 1)
    presence, shape, branch, trunk = found.split([BINS, MASKS_AT - BINS, CELL_PX**2, CELL_PX**2], dim=1)
    true_presence, true_shape, true_branch, true_trunk = wanted.split_with_sizes(
        [part.shape[1] for part in (presence, shape, branch, trunk)], dim=1
    )
    on_line = torch.nonzero(true_presence.amax(dim=1))[:, 0]
    true_shape = true_shape[on_line].unflatten(1, (-1, BINS))
    error = functional.smooth_l1_loss(
        shape[on_line].float().unflatten(1, (-1, BINS)), true_shape, reduction="none", beta=0.05
    )
    # A thick trunk fills many more cells than a twig of the same length.
    reach = REACH_PX + REACH_PER_RADIUS * RADIUS_UNIT_PX * true_shape[:, RADIUS - 1].exp()
    share = (true_presence * weight)[on_line] * REACH_PX / reach
    return {
        "lines": 1.5 * _overlap_loss(presence, true_presence, weight, 25.0),
        "shape": (error.sum(dim=1) * share).sum() / (share.sum() + 1),
        "branch": _overlap_loss(branch, true_branch, weight, 6.0),
        "trunk": 0.5 * _overlap_loss(trunk, true_trunk, weight, 4.0),
    }


def _overlap_loss(logits: Tensor, chances: Tensor, weight: Tensor, entropy_gain: float) -> Tensor:
    """Cross entropy, which keeps scores honest, plus Dice, which keeps rare thin things in play."""
    logits, chances = logits.float().contiguous(), chances.contiguous()
    found = logits.sigmoid()
    # PyTorch's own cross entropy takes a tenth of a whole step on a CPU.
    entropy = (weight * ((1 + (-logits.abs()).exp()).log() + logits.relu() - logits * chances)).mean()
    missed = (weight * (found - chances).square()).sum()
    return entropy_gain * entropy + missed / ((weight * (found.square() + chances.square())).sum() + 100)

"""Recurrences along the rows and columns of a volume, as tensor operations that gradients pass through."""

from collections.abc import Callable

import torch
from torch import Tensor

from toolkit.stereo.classical.selection import STEPS_YX

AXIS_STEPS_YX = STEPS_YX[:4]


def scan(advance: Callable[..., Tensor], step_yx: tuple[int, int], volume: Tensor, *guides: Tensor) -> Tensor:
    """Each line of (..., H, W) `volume` becomes `advance(the line before, its own, its guides)`.

    The first line stays as it is. Paths reach each pixel p from p - step.
    """
    axis, order = -1 if step_yx[1] else -2, sum(step_yx)
    lines = [x.movedim(axis, 0).contiguous().unbind()[::order] for x in (volume, *guides)]
    done: list[Tensor] = []
    for line in zip(*lines, strict=True):
        done.append(advance(done[-1], *line) if done else line[0])
    del lines, line
    return torch.stack(done[::order]).movedim(0, axis)

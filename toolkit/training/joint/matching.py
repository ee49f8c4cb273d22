"""The joint network's matching scores: each cell of the left view against every pixel of its right row."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from toolkit.base.planes import PAD_PX
from toolkit.segmentation.ridge.layout import CELL_PX
from toolkit.stereo.joint_layout import HIGHEST_PX, LEVELS

_PATCH_PX, _PATCH_CHANNELS, _DEEP_CHANNELS = 6, 16, 16
_BLOCKS = LEVELS // PAD_PX
_BLOCK_CELLS = PAD_PX // CELL_PX


def _unit(features: Tensor) -> Tensor:
    """Vectors along the last axis at length 1, or shorter where they are as faint as noise."""
    return features / (torch.linalg.vector_norm(features, dim=-1) + 0.05)[..., None]


def correlate(left: Tensor, right: Tensor) -> Tensor:
    """(N, h, w, LEVELS) dot products of (N, h, w, C) cells and (N, h, CELL_PX * w, C) pixels.

    Level i is a disparity of LEVELS - 1 - i. Shifted products would read both views once a level. Here
    blocks of a row are multiplied as matrices, and a reshape shears the band out of the result.
    """
    count, rows, columns, channels = left.shape
    blocks, behind = columns // _BLOCK_CELLS, torch.arange(_BLOCKS, -1, -1, device=left.device)
    block, cell = (
        torch.arange(blocks, device=left.device)[:, None],
        torch.arange(_BLOCK_CELLS, device=left.device),
    )
    # Each block of the right row meets the left row's same block and those after it. Past the row's end
    # come zeros, whose products then stand for what lies before its start.
    left = functional.pad(left.reshape(-1, blocks, _BLOCK_CELLS * channels), (0, 0, 0, _BLOCKS))
    left = left.index_select(1, (block + behind).flatten()).reshape(
        -1, (_BLOCKS + 1) * _BLOCK_CELLS, channels
    )
    products = left @ right.reshape(-1, PAD_PX, channels).transpose(1, 2)
    met = block - behind
    place = torch.where(met < 0, (blocks - 1) * (_BLOCKS + 1), met * (_BLOCKS + 1) + _BLOCKS - behind)
    order = (place[:, None] * _BLOCK_CELLS + cell[:, None]).reshape(blocks, -1)
    order = torch.cat([order, order[:, :1]], 1).flatten()  # the spare piece evens out the shear
    band = products.reshape(count * rows, -1, PAD_PX).index_select(1, order)
    return band.reshape(count, rows, columns, LEVELS + PAD_PX + CELL_PX)[..., 1 : LEVELS + 1]


class Matching(nn.Module):
    """Correlates two descriptions: a patch less its mean, which matches untrained, and the encoder's."""

    def __init__(self, context_channels: int) -> None:
        super().__init__()
        self.patch = nn.Parameter(_waves())
        self.deep = nn.Conv2d(16, 32, (2, 3), bias=False)
        self.deep_norm = nn.BatchNorm2d(32)
        self.deep_left = nn.Conv2d(32, _DEEP_CHANNELS, 1)
        self.deep_right = nn.Conv2d(32, 2 * _DEEP_CHANNELS, 1)  # for a pixel and the next
        self.deep_right.load_state_dict(
            {name: torch.cat([value, value]) for name, value in self.deep_left.state_dict().items()}
        )
        self.gate = nn.Linear(context_channels, _PATCH_CHANNELS + _DEEP_CHANNELS)
        nn.init.zeros_(self.gate.weight)
        nn.init.ones_(self.gate.bias)

    def forward(self, views: tuple[Tensor, Tensor], at_2: tuple[Tensor, Tensor], context: Tensor) -> Tensor:
        """(N, h, w, LEVELS) scores, where level i is a disparity of HIGHEST_PX - i."""
        left = self._describe(views[0], at_2[0], self.deep_left, CELL_PX, 0)
        right = self._describe(views[1], at_2[1], self.deep_right, 1, LEVELS - 1 - HIGHEST_PX)
        return correlate(left * self.gate(context), right)

    def _describe(self, view: Tensor, at_2: Tensor, head: nn.Module, step_px: int, ahead_px: int) -> Tensor:
        """The description of a cell-sized patch at every `step_px`-th column, from `ahead_px` on."""
        kernel = (self.patch - self.patch.mean((2, 3), keepdim=True)) / 64
        patch = functional.conv2d(view, kernel, None, (CELL_PX, step_px), (1, 1 + 2 * ahead_px))
        columns = view.shape[3] // step_px
        patch = patch[..., 3 * ahead_px : 3 * ahead_px + columns].permute(0, 2, 3, 1)
        stride = 2, max(step_px // 2, 1)
        deep = functional.conv2d(at_2, self.deep.weight, None, stride, (0, 1 + ahead_px))
        deep = (
            head(self.deep_norm(deep).relu())
            .permute(0, 2, 3, 1)
            .reshape(patch.shape[0], patch.shape[1], -1, _DEEP_CHANNELS)
        )
        return torch.cat([_unit(patch), _unit(deep[:, :, 3 * ahead_px : 3 * ahead_px + columns])], -1)


def _waves() -> Tensor:
    """The slowest cosine patterns of brightness, which make the scores a normalised cross-correlation."""
    phase = (torch.arange(_PATCH_PX) + 0.5) * torch.pi / _PATCH_PX
    orders = [(down, across) for down in range(4) for across in range(1, 5)]
    orders[-1] = 1, 0
    waves = torch.stack(
        [torch.outer((down * phase).cos(), (across * phase).cos()) for down, across in orders]
    )
    return waves[:, None].repeat(1, 3, 1, 1) / 6

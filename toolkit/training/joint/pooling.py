"""Aggregation of matching scores: a cell pools those of the cells that look like its own surface."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_SIDE = 8
_KEY_CHANNELS = 15


class WindowPooling(nn.Module):
    """Attention in windows of 8x8 cells, `spacing` apart, on a grid that is moved by `shift` cells.

    The weights are the same for every disparity, so what is learnt at one distance holds at all. They
    can follow a twig, where a convolution would mix it with its background.
    """

    def __init__(self, channels: int, spacing: int = 1, shift: int = 0) -> None:
        super().__init__()
        self.spacing, self.shift = spacing, shift
        self.look = nn.Linear(channels, _KEY_CHANNELS)
        self.trust = nn.Linear(channels, 1)
        places = torch.cartesian_prod(torch.arange(_SIDE), torch.arange(_SIDE))
        apart = (places[:, None] - places).abs()
        self.offsets: Tensor
        self.register_buffer("offsets", apart[..., 0] * _SIDE + apart[..., 1], persistent=False)
        self.nearness = nn.Parameter(-places.float().norm(dim=1) / 2)

    def forward(self, scores: Tensor, context: Tensor) -> Tensor:
        """Weighted means of (N, h, w, levels) scores, by a context of (N, h, w, channels)."""
        look = self.look(context) / 2
        # Together these give a cell's trust, less half its squared distance in looks. Padding gets 0, so the
        # constant leaves it no weight.
        bias = (self.trust(context).squeeze(3) - 0.5 * (look * look).sum(-1) + 30)[..., None]
        queries = self._windows(functional.pad(look, (0, 1), value=1.0))
        keys = self._windows(torch.cat([look, bias], -1))
        weights = (queries @ keys.transpose(1, 2) + self.nearness[self.offsets]).softmax(-1)
        # The floor keeps out denormal numbers, which make a processor several times slower.
        return self._grid((weights + 1e-12) @ self._windows(scores), scores)

    def _tiles(self, grid: Tensor) -> tuple[int, int]:
        span = _SIDE * self.spacing
        return (grid.shape[1] + self.shift + span - 1) // span, (
            grid.shape[2] + self.shift + span - 1
        ) // span

    def _windows(self, grid: Tensor) -> Tensor:
        count, rows, columns, channels = grid.shape
        (down, across), span, shift = self._tiles(grid), _SIDE * self.spacing, self.shift
        if shift or self.spacing > 1:
            padding = 0, 0, shift, across * span - columns - shift, shift, down * span - rows - shift
            grid = functional.pad(grid, padding)
        grid = grid.reshape(count * down, _SIDE, self.spacing, across, _SIDE, self.spacing, channels)
        return grid.permute(0, 2, 3, 5, 1, 4, 6).reshape(-1, _SIDE**2, channels)

    def _grid(self, windows: Tensor, like: Tensor) -> Tensor:
        count, rows, columns, channels = like.shape
        (down, across), span, shift = self._tiles(like), _SIDE * self.spacing, self.shift
        grid = windows.reshape(count * down, self.spacing, across, self.spacing, _SIDE, _SIDE, channels)
        grid = grid.permute(0, 4, 1, 2, 5, 3, 6).reshape(count, down * span, across * span, channels)
        if shift or self.spacing > 1:
            grid = grid[:, shift : shift + rows, shift : shift + columns]
        return grid


class Aggregation(nn.Module):
    """One round: see how sure each cell is, then add its neighbours' votes to its scores."""

    def __init__(self, channels: int, spacing: int, shift: int) -> None:
        super().__init__()
        self.read = nn.Linear(channels + 2, channels)
        self.pool = WindowPooling(channels, spacing, shift)
        self.gain = nn.Linear(channels, 1)
        nn.init.zeros_(self.gain.weight)

    def forward(self, scores: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        """New scores and context, in the same shapes."""
        best = scores.amax(-1)
        # As in semi-global matching, a cell's vote against any disparity is capped.
        votes = (scores - (best - 6)[..., None]).relu()
        sureness = torch.stack([best / 8, (votes.mean(-1) + 0.01).log()], -1)
        context = context + self.read(torch.cat([context, sureness.detach()], -1)).relu()
        return scores + self.pool(votes, context) * functional.softplus(self.gain(context)), context

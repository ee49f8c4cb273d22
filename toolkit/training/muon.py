"""Muon with Adam in one optimiser.

PyTorch's takes no convolutions, and timm's always works in bfloat16, which many processors only emulate.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM, _SQUARE_MOMENTUM, _DECAY = 0.9, 0.99, 0.02
_LEAST_SIDE = 8


class Muon(torch.optim.Optimizer):
    """Steps weight matrices along their orthogonalised momentum, and all else as Adam does.

    A group's `share` scales its learning rate. `dtype` is that of the orthogonalisation.
    """

    def __init__(
        self, groups: Iterable[dict[str, Any]], learning_rate: float, dtype: torch.dtype = torch.float32
    ) -> None:
        super().__init__(groups, {"lr": learning_rate, "share": 1.0})
        self.dtype = dtype

    def step(self, closure: Any = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                for tensor in group["params"]:
                    if tensor.grad is not None:
                        self._move(tensor, tensor.grad, group["lr"] * group["share"])
        return loss

    def _move(self, tensor: Tensor, gradient: Tensor, rate: float) -> None:
        state = self.state[tensor]
        if not state:
            state.update(mean=gradient.clone(), square=gradient.square())
        mean = state["mean"].lerp_(gradient, 1 - _MOMENTUM)
        if tensor.ndim > 1 and min(len(tensor), tensor[0].numel()) >= _LEAST_SIDE:
            matrix = gradient.lerp(mean, _MOMENTUM).flatten(1)
            step = _orthogonal(matrix.to(self.dtype)).reshape(tensor.shape)
            tensor.mul_(1 - rate * _DECAY).sub_(step, alpha=0.2 * rate * max(matrix.shape) ** 0.5)
        else:
            square = state["square"].lerp_(gradient.square(), 1 - _SQUARE_MOMENTUM)
            tensor.addcdiv_(mean, square.sqrt() + 1e-8, value=-rate)


def _orthogonal(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought near 1 by Newton-Schulz steps."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix

"""RAFT-Stereo's feature and context encoders."""

from typing import Literal

import torch
from torch import Tensor, nn

from toolkit.stereo.networks.lean import Chain, channels_last, conv_norm, in_bands, inferring

Norm = Literal["batch", "instance"]
HIDDEN = 128


class _InstanceNorm(nn.InstanceNorm2d):
    """Overwrites its input in inference, where PyTorch's own would make two copies of it."""

    def forward(self, input: Tensor) -> Tensor:
        if not inferring(self) or input.dtype != torch.float32:
            return channels_last(super().forward(input))
        input -= input.mean((2, 3), keepdim=True)
        squares = torch.stack([band.square().sum((2, 3), keepdim=True) for band in input.split(8, 2)]).sum(0)
        return input.mul_(torch.rsqrt(squares / input[0, 0].numel() + self.eps))


def _norm(kind: Norm, channels: int) -> nn.Module:
    return nn.BatchNorm2d(channels) if kind == "batch" else _InstanceNorm(channels)


def conv3(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, stride, 1)


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, norm: Norm, stride: int = 1) -> None:
        super().__init__()
        self.conv1, self.conv2 = conv3(inputs, outputs, stride), conv3(outputs, outputs)
        self.norm1, self.norm2 = _norm(norm, outputs), _norm(norm, outputs)
        self.downsample: nn.Module = nn.Identity()
        if stride > 1:
            self.norm3 = _norm(norm, outputs)  # checkpoints hold this layer under both names
            self.downsample = Chain(nn.Conv2d(inputs, outputs, 1, stride), self.norm3)
        self._local = norm == "batch" and stride == 1

    def forward(self, x: Tensor) -> Tensor:
        return in_bands(self, self._band, x, halo=2, rows=64) if self._local else self._band(x)

    def _band(self, x: Tensor) -> Tensor:
        y = conv_norm(self.conv1, self.norm1, x).relu_()
        y = conv_norm(self.conv2, self.norm2, y).relu_()
        return (y.add_(self.downsample(x)) if inferring(self) else y + self.downsample(x)).relu_()


def _stage(inputs: int, outputs: int, norm: Norm, stride: int) -> Chain:
    return Chain(Residual(inputs, outputs, norm, stride), Residual(outputs, outputs, norm))


def residual_head(norm: Norm, outputs: int) -> Chain:
    return Chain(Residual(HIDDEN, HIDDEN, norm), conv3(HIDDEN, outputs))


class _Trunk(nn.Module):
    """128 channels at 1/`stride` of the size, where `stride` is 4 or 8."""

    def __init__(self, norm: Norm, stride: int) -> None:
        super().__init__()
        self.norm1 = _norm(norm, 64)
        self.conv1 = nn.Conv2d(3, 64, 7, stride // 4, 3)
        self.layer1 = _stage(64, 64, norm, 1)
        self.layer2 = _stage(64, 96, norm, 2)
        self.layer3 = _stage(96, HIDDEN, norm, 2)

    def trunk(self, view: Tensor) -> Tensor:
        x = conv_norm(self.conv1, self.norm1, view).relu_()
        for block in (*self.layer1, *self.layer2, *self.layer3):  # so that no stage holds on to its input
            x = block(x)
        return x

    def _initialise(self) -> None:
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")


class FeatureEncoder(_Trunk):
    def __init__(self) -> None:
        super().__init__("instance", 4)
        self.conv2 = nn.Conv2d(HIDDEN, 256, 1)
        self._initialise()

    def forward(self, view: Tensor) -> Tensor:
        return self.conv2(self.trunk(view))


class ContextEncoder(_Trunk):
    def __init__(self, norm: Norm, stride: int) -> None:
        super().__init__(norm, stride)
        self.layer4, self.layer5 = (_stage(HIDDEN, HIDDEN, norm, 2) for _ in range(2))
        self.outputs08, self.outputs16 = (
            nn.ModuleList(residual_head(norm, HIDDEN) for _ in range(2)) for _ in range(2)
        )
        self.outputs32 = nn.ModuleList(conv3(HIDDEN, HIDDEN) for _ in range(2))
        self._initialise()

    def forward(self, x: Tensor, levels: int) -> tuple[list[Tensor], list[Tensor]]:
        """From the trunk's map: the GRUs' first states and their context, each from fine to coarse."""
        states, contexts = [], []
        steps = (
            (nn.Identity(), self.outputs08),
            (self.layer4, self.outputs16),
            (self.layer5, self.outputs32),
        )
        for down, (state, context) in steps[:levels]:
            x = down(x)
            states.append(state(x).tanh())
            contexts.append(context(x).relu())
        return states, contexts

"""Ways to run a network in less memory and time with the same result. Training uses none of them."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_NORMS: tuple[Any, ...] = (nn.BatchNorm2d, nn.BatchNorm3d)
_PLAIN = (nn.Conv2d, nn.Conv3d)
_TRANSPOSED = (nn.ConvTranspose2d, nn.ConvTranspose3d)


def inferring(module: nn.Module) -> bool:
    """Whether only the result is wanted: no gradients, batch statistics or graph to export."""
    exporting = torch.compiler.is_compiling() or torch.jit.is_tracing()  # type: ignore[attr-defined]
    return not (module.training or torch.is_grad_enabled() or exporting)


def precise(x: Tensor) -> Tensor:
    """In floats of at least 32 bits."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def channels_last(x: Tensor) -> Tensor:
    """An image or volume in the layout that convolutions read without making a copy."""
    return x.contiguous(memory_format=torch.channels_last if x.ndim == 4 else torch.channels_last_3d)


def in_bands(owner: nn.Module, work: Callable[..., Tensor], *inputs: Tensor, halo: int, rows: int) -> Tensor:
    """`work(*inputs)`, about `rows` rows at a time while `owner` is inferring.

    Rows are the last axis but one. `work` keeps their number, and looks at most `halo` rows up and down.
    """
    height = inputs[0].shape[-2]
    count = height // rows
    if count < 2 or not inferring(owner):
        return work(*inputs)
    whole = torch.empty(0)
    for start, stop in pairwise(height * n // count for n in range(count + 1)):
        first = max(start - halo, 0)
        band = work(*(x[..., first : stop + halo, :] for x in inputs))
        if start == 0:
            whole = band.new_empty(len(band), *band.shape[2:-2], height, band.shape[-1], band.shape[1])
            whole = whole.movedim(-1, 1)
        whole[..., start:stop, :] = band[..., start - first : stop - first, :]
    return whole


def conv_norm(conv: Any, norm: Any, x: Tensor) -> Tensor:
    """`norm(conv(x))`. In inference a batch norm is folded into the weights."""
    if not (isinstance(norm, _NORMS) and inferring(norm)):
        return norm(conv(x))
    gain = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
    bias = norm.bias + gain * (-norm.running_mean if conv.bias is None else conv.bias - norm.running_mean)
    axes = x.ndim - 2
    if conv.transposed:
        spread = functional.conv_transpose2d if axes == 2 else functional.conv_transpose3d
        weight = conv.weight * gain.view(-1, *[1] * axes)
        return channels_last(spread(x, weight, bias, conv.stride, conv.padding, conv.output_padding))
    return _convolve(conv, x, conv.weight * gain.view(-1, 1, *[1] * axes), bias)


def _convolve(conv: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """On a CPU PyTorch passes over oneDNN for bands and 1x1 kernels, at up to 20 times the cost."""
    plain = x.is_cpu and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if plain and torch.backends.mkldnn.is_available():
        return torch.mkldnn_convolution(
            x, weight, bias, conv.padding, conv.stride, conv.dilation, conv.groups
        )
    return conv._conv_forward(x, weight, bias)


class Chain(nn.Sequential):
    """A Sequential that runs each convolution and the batch norm after it as one."""

    def forward(self, input: Tensor) -> Tensor:
        layers = list(self)
        while layers:
            layer = layers.pop(0)
            if layers and isinstance(layer, _PLAIN + _TRANSPOSED) and isinstance(layers[0], _NORMS):
                input = conv_norm(layer, layers.pop(0), input)
            elif isinstance(layer, _PLAIN) and inferring(layer):
                input = _convolve(layer, input, layer.weight, layer.bias)
            else:
                input = layer(input)
        return input

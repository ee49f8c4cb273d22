"""PyTorch networks as ONNX graphs, and graphs that keep every tensor under its PyTorch name."""

import io
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from toolkit.base import files
from toolkit.base.errors import ToolkitError

OPSET = 17


class _Exportable(TorchFunctionMode):
    """Says in other words three things that the exporter refuses or gets wrong."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.unflatten:  # every size after it would become a constant
            tensor, axis, sizes = args
            axis %= tensor.ndim
            return tensor.reshape(*tensor.shape[:axis], *sizes, *tensor.shape[axis + 1 :])
        if func is Tensor.contiguous:
            return args[0]
        if func is Tensor.movedim:
            tensor, source, target = args
            order = list(range(tensor.ndim))
            order.insert(target % tensor.ndim, order.pop(source))
            return tensor.permute(order)
        return func(*args, **kwargs or {})


def trace(
    network: nn.Module,
    inputs: Mapping[str, Tensor],
    outputs: Sequence[str],
    *,
    free_size: bool,
    fold: bool = True,
) -> onnx.ModelProto:
    """The network in eval mode, as it runs on the named `inputs`.

    With `free_size`, the third and fourth axes of every input and output may change. `fold` merges batch
    norms and other constants, which ONNX Runtime would otherwise do on loading.
    """
    axes = {name: {2: "height", 3: "width"} for name in inputs}
    axes |= {name: {2: f"{name}_height", 3: f"{name}_width"} for name in outputs}
    buffer = io.BytesIO()
    # The tracing exporter takes a second where the one built on torch.export takes many.
    with warnings.catch_warnings(action="ignore"), _Exportable():
        torch.onnx.export(
            network.eval(),
            tuple(inputs.values()),
            buffer,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes=axes if free_size else None,
            opset_version=OPSET,
            do_constant_folding=fold,
            dynamo=False,
        )
    return onnx.load_from_string(buffer.getvalue())


def template(network: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str]) -> bytes:
    """A graph of free size for `write_filled`. It spoils the weights of `network`."""
    random = torch.Generator().manual_seed(0)
    for value in _learnt(network).values():
        value.uniform_(0.01, 0.1, generator=random)  # the exporter would merge tensors that are equal
    return trace(network, inputs, outputs, free_size=True, fold=False).SerializeToString()


def write_filled(path: Path, graph: bytes, network: nn.Module, metadata: dict[str, str]) -> None:
    """Save a `template` with the weights of `network`."""
    model = onnx.load_from_string(graph)
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    for name, value in _learnt(network).items():
        stored[name].CopyFrom(numpy_helper.from_array(value.cpu().numpy(), name))
    onnx.helper.set_model_props(model, metadata)
    files.write_bytes(path, model.SerializeToString())


def read_filled(path: Path, network: nn.Module) -> None:
    """Give `network` the weights that `write_filled` saved."""
    stored = {
        tensor.name: tensor for tensor in onnx.load_from_string(files.read_bytes(path)).graph.initializer
    }
    for name, value in _learnt(network).items():
        if name not in stored or tuple(stored[name].dims) != value.shape:
            raise ToolkitError(
                f"{path} cannot be fine-tuned or exported: it lacks the tensor {name}. "
                "Give best.onnx as `bt train` wrote it, not an exported or optimised copy."
            )
        value.copy_(torch.tensor(numpy_helper.to_array(stored[name])))


def _learnt(network: nn.Module) -> dict[str, Tensor]:
    return {name: value for name, value in network.state_dict().items() if value.is_floating_point()}

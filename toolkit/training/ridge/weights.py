"""One ONNX file both runs and fine-tunes: it keeps every tensor under its PyTorch name."""

import logging
import warnings
from functools import cache
from pathlib import Path

import onnx
import torch
from onnx import numpy_helper
from onnxscript import optimizer

from toolkit.base import files
from toolkit.base.errors import ToolkitError
from toolkit.segmentation.ridge.layout import LONG_SIDE_KEY, PAD_PX
from toolkit.segmentation.ridge.segmentor import RidgeSegmentor
from toolkit.training.ridge.network import RidgeNetwork


@cache
def _graph() -> bytes:
    """The network with random weights. Batch norm stays unfolded; ONNX Runtime folds it on loading."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[]):
        program = torch.onnx.export(
            RidgeNetwork().eval(),
            (torch.zeros(1, 3, 2 * PAD_PX, 3 * PAD_PX),),
            input_names=["image_rgb"],
            output_names=["maps"],
            dynamic_shapes=({2: PAD_PX * torch.export.Dim("h"), 3: PAD_PX * torch.export.Dim("w")},),
            opset_version=18,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    optimizer.inline(program.model)
    optimizer.fold_constants(program.model, onnx_shape_inference=True)
    optimizer.remove_unused_nodes(program.model)
    model = program.model_proto
    graph = model.graph
    del graph.value_info[:]
    for part in (graph, *graph.node, *graph.initializer, *graph.input, *graph.output):
        del part.metadata_props[:]  # stack traces, with the paths of the exporting machine
    return model.SerializeToString()


def write_weights(path: Path, network: RidgeNetwork, long_side_px: int) -> None:
    """Save the network for `RidgeSegmentor`, which will shrink images to `long_side_px`."""
    model = onnx.load_from_string(_graph())
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    for name, value in _learnt(network).items():
        stored[name].CopyFrom(numpy_helper.from_array(value.cpu().numpy(), name))
    onnx.helper.set_model_props(model, {LONG_SIDE_KEY: str(long_side_px)})
    files.write_bytes(path, model.SerializeToString())


def read_weights(path: Path) -> tuple[RidgeNetwork, int]:
    """The network that `write_weights` saved, and its long side."""
    long_side_px = RidgeSegmentor(path).long_side_px
    model = onnx.load_from_string(files.read_bytes(path))
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    network = RidgeNetwork()
    for name, value in _learnt(network).items():
        if name not in stored or tuple(stored[name].dims) != value.shape:
            raise ToolkitError(
                f"{path} cannot be fine-tuned: it lacks the tensor {name}. "
                "Give best.onnx as `bt train seg --model ridge` wrote it, not an optimised copy."
            )
        value.copy_(torch.tensor(numpy_helper.to_array(stored[name])))
    return network, long_side_px


def _learnt(network: RidgeNetwork) -> dict[str, torch.Tensor]:
    return {name: value for name, value in network.state_dict().items() if value.is_floating_point()}

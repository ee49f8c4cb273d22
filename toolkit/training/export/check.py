"""An ONNX file against the PyTorch network that it came from."""

from collections.abc import Sequence

import numpy as np
import torch
from pydantic import BaseModel
from torch import nn

from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.base.onnx import Session
from toolkit.training.export.subject import Feed

_ABSOLUTE, _RELATIVE = 0.005, 0.001
_MAX_APART = 0.002  # where two disparities tie, rounding picks the winner


class Difference(BaseModel):
    """Of one output. `apart` is the share of its values that differ by over 0.005 plus 0.1%."""

    output: str
    largest: float
    mean: float
    apart: float

    @property
    def is_small(self) -> bool:
        return self.apart <= _MAX_APART


def in_pytorch(network: nn.Module, feed: Feed) -> list[Array]:
    with torch.inference_mode():
        outputs = network.eval()(*(torch.tensor(values) for values in feed.values()))
    arrays = [output.numpy() for output in (outputs if isinstance(outputs, tuple) else (outputs,))]
    if not all(np.isfinite(array).all() for array in arrays):
        raise ToolkitError("The network gives NaN in PyTorch, so its weights are damaged: train it again.")
    return arrays


def compare(session: Session, network: nn.Module, feeds: Sequence[Feed]) -> list[Difference]:
    """Each output's differences over all feeds."""
    results = [(in_pytorch(network, feed), session.run(feed)) for feed in feeds]
    differences = []
    for index, port in enumerate(session.outputs):
        if any(wanted[index].shape != got[index].shape for wanted, got in results):
            raise ToolkitError(f"The exported graph gives '{port.name}' in another shape than PyTorch does.")
        wanted, got = (np.concatenate([pair[side][index].ravel() for pair in results]) for side in (0, 1))
        error = np.nan_to_num(np.abs(wanted - got), nan=1e30)
        apart = np.mean(error > _ABSOLUTE + _RELATIVE * np.abs(wanted))
        mean = error.mean(dtype=float)
        differences.append(Difference(output=port.name, largest=error.max(), mean=mean, apart=apart))
    return differences

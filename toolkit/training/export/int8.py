"""Static INT8 quantisation, of as many layers as the results bear."""

import contextlib
import io
import logging
import math
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
from pydantic import BaseModel

from toolkit.base.arrays import Array
from toolkit.base.console import note
from toolkit.base.onnx import CPU, open_session, runtime
from toolkit.training.export.subject import Feed, Subject

SAMPLES = 12
MAX_CHANGED = 0.02
_SPANS = (0.0, 1.0), (0.25, 1.0), (0.25, 0.9), (0.5, 0.9)
"""The convolutions of each try, from the input on. The first ones suffer most, then those that regress."""
_BETWEEN = ("Relu", "Clip", "Add", "Mul", "Sigmoid", "HardSigmoid", "Concat", "Resize", "MaxPool", "Split")


class Trial(BaseModel):
    """One try. `changed` is the share of pixels that differ from the float file's, by each measure."""

    convolutions: int
    quantised: int
    changed: dict[str, float]
    cpu_speed_up: float
    holds: bool


def try_int8(subject: Subject, float_file: Path, feeds: Sequence[Feed], out: Path) -> list[Trial]:
    """Tries ever fewer layers until one try holds, which is then the last and lies at `out`.

    Half of the feeds calibrate, and the others judge.
    """
    calibration, judging = feeds[::2], feeds[1::2]
    plain = _simplified(float_file)
    nodes = list(onnx.load(plain).graph.node)
    convolutions = [index for index, node in enumerate(nodes) if node.op_type == "Conv"]
    wanted, float_s = _timed(float_file, judging)
    trials = []
    for start, stop in _SPANS:
        chosen = convolutions[int(start * len(convolutions)) : math.ceil(stop * len(convolutions))]
        note(f"Trying INT8 in {len(chosen)} of {len(convolutions)} convolutions.")
        _quantise(plain, out, _chains(nodes, chosen), calibration)
        got, int8_s = _timed(out, judging)
        changes = [subject.changes(*each) for each in zip(judging, wanted, got, strict=True)]
        totals = {name: np.sum([each[name] for each in changes], axis=0) for name in changes[0]}
        changed = {name: part / whole for name, (part, whole) in totals.items() if whole}
        holds = bool(changed) and max(changed.values()) <= MAX_CHANGED
        counts = {"convolutions": len(convolutions), "quantised": len(chosen)}
        trials.append(Trial(**counts, changed=changed, cpu_speed_up=float_s / int8_s, holds=holds))
        if holds or not changed:
            break
    return trials


def _simplified(path: Path) -> Path:
    """A copy to quantise, with batch norms folded in and every node named."""
    options, out = runtime().SessionOptions(), path.with_name("simplified.onnx")
    options.graph_optimization_level = runtime().GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath, options.log_severity_level = str(out), 4
    runtime().InferenceSession(path, options, ["CPUExecutionProvider"])
    model = onnx.load(out)
    for number, node in enumerate(model.graph.node):
        node.name = f"{node.op_type}_{number}"
    model.metadata_props.add(key="bt.precision", value="int8")
    onnx.save(model, out)
    return out


def _chains(nodes: Sequence[onnx.NodeProto], chosen: Sequence[int]) -> list[str]:
    """The chosen convolutions and the simple steps between them. Costs and coordinates stay floats."""
    before = {name for index in chosen for name in nodes[index].input}
    for node in reversed(nodes):
        if node.op_type in _BETWEEN and before.intersection(node.output):
            before.update(node.input)
    names, after = [], set[str]()
    for index, node in enumerate(nodes):
        operands = node.input[:1] if node.op_type in ("Resize", "Split", "Clip") else node.input
        links = node.op_type in _BETWEEN and after.issuperset(operands) and before.intersection(node.output)
        if links or index in chosen:
            names.append(node.name)
            after.update(node.output)
    return names


def _quantise(source: Path, out: Path, names: list[str], feeds: Sequence[Feed]) -> None:
    runtime()
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        left = iter(feeds)

        def get_next(self) -> Feed | None:
            return next(self.left, None)

    with _silence():
        quantization.quantize_static(
            source,
            out,
            Reader(),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            nodes_to_quantize=names,
            extra_options={"CalibMovingAverage": True},
        )


@contextlib.contextmanager
def _silence() -> Iterator[None]:
    """The quantiser gives advice on standard output and in the root log."""
    logging.disable(logging.WARNING)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)


def _timed(path: Path, feeds: Sequence[Feed]) -> tuple[list[list[Array]], float]:
    """The outputs on the CPU, and the least CPU time that a feed took."""
    session, outputs, seconds = open_session(path, CPU, quiet=True), [], []
    for feed in feeds:
        began = time.process_time()
        outputs.append(session.run(feed))
        seconds.append(time.process_time() - began)
    return outputs, max(min(seconds), 1e-6)

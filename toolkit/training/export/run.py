"""One export: trace, check, perhaps quantise, and only then write."""

from __future__ import annotations

import shlex
import tempfile
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from toolkit.base import defaults, files
from toolkit.base.console import note
from toolkit.base.errors import ToolkitError
from toolkit.base.extras import require
from toolkit.base.onnx import Session, open_session, read_metadata
from toolkit.datasets.stereo.sets import locate_set
from toolkit.training.export.sources import Source, find_source

if TYPE_CHECKING:
    from toolkit.training.export.check import Difference
    from toolkit.training.export.subject import Feed, Subject

_CHECKED_FEEDS = 2
_SIDES_PX = 32, 4096


def export_model(
    model: str | Path,
    out: Path | None = None,
    *,
    int8: bool = False,
    size_wh: tuple[int, int] | None = None,
    dataset: Path | None = None,
) -> dict[str, Any]:
    """Writes a name, run folder or weights file as ONNX, and returns what `bt export --json` prints.

    With `int8` the file is quantised if accuracy holds. `size_wh` fixes a stereo network's image size.
    `dataset` has the pictures to check and calibrate on, in place of simulated ones.
    """
    source = find_source(model)
    out = _destination(source, out)
    _check_request(source, size_wh, dataset)
    for module in ("torch", "onnx", "timm", "safetensors"):
        require(module, "train")
    from toolkit.training.export.int8 import SAMPLES, try_int8

    note(f"Exporting {source.choice.path}.")
    with tempfile.TemporaryDirectory(prefix="bt-export-") as scratch:
        path, quantised = Path(scratch) / "export.onnx", Path(scratch) / "int8.onnx"
        subject = _subject(source, dataset, size_wh, SAMPLES if int8 else _CHECKED_FEEDS)
        subject, feeds, session, differences = _checked(subject, path)
        trials = []
        if int8:
            feeds += islice(subject.feeds, SAMPLES - len(feeds))
            if len(feeds) < 2:
                raise ToolkitError(f"INT8 needs one picture to calibrate and one to judge: add to {dataset}.")
            trials = try_int8(subject, path, feeds, quantised)
        holds = any(trial.holds for trial in trials)
        files.write_bytes(out, files.read_bytes(quantised if holds else path))
    return {
        "file": out,
        "model": subject.name,
        "kind": source.kind,
        "precision": "int8" if holds else "float32",
        "size_mb": out.stat().st_size / 1e6,
        "provider": session.provider,
        "inputs": {port.name: port.shape for port in session.inputs},
        "preprocessing": {
            key[3:]: text for key, text in sorted(session.metadata.items()) if key[:3] == "bt."
        },
        "against_pytorch": [difference.model_dump() for difference in differences],
        "int8": [trial.model_dump() for trial in trials],
        "use": subject.use.format(shlex.quote(str(out))),
    }


def _destination(source: Source, out: Path | None) -> Path:
    """Only an earlier export is ever replaced."""
    out = (out or defaults.RUNS / "export").expanduser()
    if out.is_dir() or not out.suffix:
        out /= f"{source.label}.onnx"
    if out.suffix.lower() != ".onnx":
        raise ToolkitError(f"{out} must end in .onnx, by which it is known later: give another --out.")
    if out.exists() and (out.samefile(source.choice.path) or "bt.kind" not in read_metadata(out)):
        raise ToolkitError(f"{out} is the model itself, or is no earlier export: give another --out.")
    return out


def _check_request(source: Source, size_wh: tuple[int, int] | None, dataset: Path | None) -> None:
    if size_wh and source.kind != "stereo":
        raise ToolkitError(f"A {source.kind} model keeps the size that it was trained at: leave out --size.")
    if size_wh and not all(_SIDES_PX[0] <= side <= _SIDES_PX[1] for side in size_wh):
        raise ToolkitError("--size takes sides of {} to {} px.".format(*_SIDES_PX))
    if dataset and source.kind == "wood":
        raise ToolkitError("Wood models are checked on simulated trees: leave out --dataset.")
    if dataset:
        locate_set(dataset)


def _subject(source: Source, dataset: Path | None, size_wh: tuple[int, int] | None, samples: int) -> Subject:
    from toolkit.training.export import ours, stereo, yolo

    weights = source.choice.path
    if source.kind == "stereo":
        return stereo.stereo(source.choice, dataset, size_wh)
    if source.kind == "wood":
        return ours.wood(weights, samples)
    return {"ridge": ours.ridge, "joint": ours.joint, "yolo": yolo.yolo}[source.kind](weights, dataset)


def _checked(subject: Subject, path: Path) -> tuple[Subject, list[Feed], Session, list[Difference]]:
    """The subject or its fallback, once its graph at `path` has given PyTorch's results."""
    from toolkit.training.export.check import compare

    feeds = list(islice(subject.feeds, _CHECKED_FEEDS))
    files.write_bytes(path, subject.graph.SerializeToString())
    note("Checking it against PyTorch.")
    try:
        session = open_session(path, quiet=True)
        differences = compare(session, subject.network, feeds)
        for one in differences:
            if not one.is_small:
                raise ToolkitError(
                    f"On {session.provider}, {one.apart:.1%} of {subject.name}'s '{one.output}' differs from "
                    f"PyTorch's, by up to {one.largest:.3g}, so nothing was written. Try BT_PROVIDER=cpu, "
                    "or weights that have been trained for longer."
                )
    except ToolkitError:
        if subject.fallback is None:
            raise
        return _checked(subject.fallback(), path)
    return subject, feeds, session, differences

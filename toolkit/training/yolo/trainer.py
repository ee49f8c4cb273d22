"""One YOLO run: its settings, its starting weights, and resuming."""

import io
import os
import shutil
from pathlib import Path
from typing import Any

from toolkit.annotations.formats.yolo import write_yolo
from toolkit.annotations.labelset import LabelSet
from toolkit.annotations.outline import CLASSES
from toolkit.base import files
from toolkit.base.errors import ToolkitError
from toolkit.segmentation.models import YOLO
from toolkit.segmentation.yolo import library
from toolkit.segmentation.yolo.segmentor import coco_weights
from toolkit.training.job import TrainJob
from toolkit.training.settings import DEFAULT_EPOCHS

MAX_SIZE_PX = 1280
BATCH = 4
_STRIDE_PX = 32
_THIN_BRANCHES = {
    "mask_ratio": 2,
    "overlap_mask": False,  # merged masks lose the wider branch at each crossing
    "scale": 0.25,  # shrinking by half would undo the larger image
}
_LAST = Path("ultralytics/weights/last.pt")
_BEST = _LAST.with_name("best.pt")
_DATA = Path("ultralytics/data")


def train(job: TrainJob) -> None:
    """Trains in this process, whose working folder becomes the run's."""
    library.prepare()
    from toolkit.training.yolo import engine

    arguments = ultralytics_arguments(job)
    layers = library.architecture(job.settings.model)
    os.chdir(job.folder)  # Ultralytics rewrites paths with an apostrophe
    resuming = _LAST.is_file()
    if not resuming or not _is_complete(library.read_checkpoint(_LAST)):
        start = None if resuming else _starting_network(job, layers)
        _write_data(job)
        kind = engine.ReferenceTrainer if job.settings.reference else engine.ThinBranchTrainer
        trainer = kind(overrides=arguments | {"resume": resuming and str(_LAST)})
        if not resuming:
            trainer.model = trainer.get_model(layers, start, verbose=False)
        try:
            trainer.train()
        except engine.DivergedError:
            raise job.diverged(trainer.epoch + 1) from None
    _export_best(job.folder / YOLO.weights_name)
    shutil.rmtree(_DATA, ignore_errors=True)


def ultralytics_arguments(job: TrainJob) -> dict[str, Any]:
    """Our defaults, or Ultralytics' with `reference`, under the user's own choices."""
    import torch
    from ultralytics.cfg import get_cfg

    settings = job.settings
    if settings.device not in (None, "cpu") and not torch.cuda.is_available():
        raise ToolkitError(f"PyTorch sees no GPU {settings.device}: give --device cpu, or check `bt doctor`.")
    # Its own test for float16 downloads a model; bfloat16 needs no test.
    on_gpu = settings.device != "cpu" and torch.cuda.is_available()
    arguments: dict[str, Any] = {"amp": "bf16" if on_gpu and torch.cuda.is_bf16_supported(False) else False}
    if not settings.reference:
        batch = settings.batch or BATCH
        size_px = min(MAX_SIZE_PX, -(-job.long_side_px // _STRIDE_PX) * _STRIDE_PX)
        # nbs: at its 64 images a step, a small data set would get one step an epoch.
        arguments |= _THIN_BRANCHES | {"imgsz": max(size_px, 2 * _STRIDE_PX), "batch": batch, "nbs": batch}
    chosen = {"imgsz": settings.image_size, "batch": settings.batch, "device": settings.device}
    fixed = {key: value for key, value in chosen.items() if value is not None} | {
        "task": "segment",
        "model": f"{settings.model}-seg.yaml",
        "data": str(_DATA / "data.yaml"),
        "split": "val",
        "val": True,
        "save": True,
        "save_dir": str(job.folder / _LAST.parts[0]),
        "resume": False,
        "pretrained": False,
        "plots": False,
        "seed": settings.seed,
        "epochs": DEFAULT_EPOCHS if settings.minutes else settings.epochs,
        "time": settings.minutes and settings.minutes / 60,
    }
    if taken := fixed.keys() & settings.options.keys():
        raise ToolkitError(f"--set cannot change {', '.join(sorted(taken))}: see `bt train seg --help`.")
    if "lr0" in settings.options:  # which its automatic choice of optimiser would ignore
        arguments |= {"optimizer": "AdamW", "warmup_bias_lr": 0.0}
    arguments |= {"patience": 0} | settings.options | fixed
    try:
        get_cfg(overrides=dict(arguments))
    except (SyntaxError, TypeError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise ToolkitError(f"Ultralytics refuses a --set option: {cause}") from error
    return arguments


def _starting_network(job: TrainJob, layers: dict[str, Any]) -> Any:
    if job.settings.from_scratch:
        return None
    from ultralytics.nn.tasks import SegmentationModel

    weights = job.weights or coco_weights(job.settings.model)
    network = library.read_checkpoint(weights)["model"]
    given = {name: value.shape for name, value in network.state_dict().items()}
    wanted = SegmentationModel(dict(layers), nc=len(network.names), verbose=False).state_dict()
    # Ultralytics loads whatever fits and leaves the rest random. Only the head may differ.
    head = f"model.{len(network.model) - 1}."
    if any(given.get(name) != value.shape for name, value in wanted.items() if not name.startswith(head)):
        raise ToolkitError(
            f"{weights} does not hold a {job.settings.model}: give the --model that it was trained as."
        )
    return network


def _write_data(job: TrainJob) -> None:
    shutil.rmtree(_DATA, ignore_errors=True)
    write_yolo(LabelSet([*job.train.images, *job.val.images]), job.folder / _DATA, CLASSES)


def _is_complete(checkpoint: dict[str, Any]) -> bool:
    return checkpoint["epoch"] + 1 >= checkpoint["train_args"]["epochs"]


def _export_best(path: Path) -> None:
    """The picked checkpoint without its optimiser, in the form that Ultralytics loads."""
    import torch

    checkpoint = library.read_checkpoint(_BEST)
    kept = {key: checkpoint[key] for key in ("train_args", "train_metrics", "version", "license")}
    content = io.BytesIO()
    torch.save(kept | {"model": checkpoint["model"].half(), "epoch": -1}, content)
    files.write_bytes(path, content.getvalue())

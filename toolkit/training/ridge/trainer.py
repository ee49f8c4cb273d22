"""`bt train seg --model ridge`."""

import shutil
from pathlib import Path
from typing import Literal

import torch
from lightning.pytorch.utilities import rank_zero_only
from pydantic import BaseModel, ConfigDict, Field

from toolkit.annotations.labelset import LabelSet
from toolkit.base import files
from toolkit.base.errors import ToolkitError
from toolkit.base.images import read_image
from toolkit.segmentation.ridge.layout import LONG_SIDE_PX
from toolkit.segmentation.ridge.segmentor import SHIPPED_WEIGHTS
from toolkit.training.job import FRAMES_FOLDER, TrainJob
from toolkit.training.loop import fit
from toolkit.training.ridge.frames import Frame, save_missing
from toolkit.training.ridge.module import RidgeModule
from toolkit.training.ridge.network import ENCODER, RidgeNetwork
from toolkit.training.ridge.simulated import simulated_frame
from toolkit.training.ridge.weights import read_weights

_FINE_TUNING_RATE = 1e-3
_FRESH_RATE = 4e-3
_SIMULATED_VAL = 40


class RidgeOptions(BaseModel):
    """What `--set` can change."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    start: Literal["shipped", "imagenet"] = Field("shipped", description="imagenet: only the encoder.")
    learning_rate: float | None = Field(None, gt=0)
    simulator_frames: int = Field(0, ge=0, description="Train on so many new scenes, not on the data set.")


def train(job: TrainJob) -> None:
    """Leave the model with the lowest validation loss in the run folder."""
    settings = job.settings
    options = files.validate(settings.options, RidgeOptions, "--set for ridge")
    if options.start == "imagenet" and (settings.from_scratch or job.weights):
        raise ToolkitError("--set start=imagenet, --weights and --from-scratch exclude each other: give one.")
    torch.manual_seed(settings.seed)
    if settings.from_scratch or options.start == "imagenet":
        network, long_side_px, rate = _fresh_network(job), LONG_SIDE_PX, _FRESH_RATE
    else:
        network, long_side_px = read_weights(job.weights or SHIPPED_WEIGHTS)
        rate = _FINE_TUNING_RATE
    if not settings.from_scratch:
        network.freeze_first_layers()
    long_side_px = settings.image_size or long_side_px

    cache = job.folder / FRAMES_FOLDER
    count = options.simulator_frames

    def prepared(split: str, labels: LabelSet, simulated: int) -> list[Path]:
        def make(number: int) -> Frame:
            if count:
                return simulated_frame(settings.seed, split, number, long_side_px)
            image = labels.images[number]
            assert image.path is not None
            return Frame.prepare(read_image(image.path), image.outlines, long_side_px)

        paths = [cache / f"{split}-{n}.npy" for n in range(simulated if count else len(labels.images))]
        return save_missing(paths, make, f"Preparing {split} images")

    frames = prepared("train", job.train, count), prepared("val", job.val, min(count, _SIMULATED_VAL))
    try:
        fit(RidgeModule(network, frames, job, options.learning_rate or rate, long_side_px))
    finally:
        rank_zero_only(shutil.rmtree)(cache)


def _fresh_network(job: TrainJob) -> RidgeNetwork:
    try:
        return RidgeNetwork(pretrained=not job.settings.from_scratch)
    except (OSError, RuntimeError) as error:
        raise job.download_failed(f"timm/{ENCODER}", error) from error

"""`bt train joint`."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from lightning.pytorch.utilities import rank_zero_only

from toolkit.annotations.labelset import LabelSet
from toolkit.base.images import read_image
from toolkit.base.onnx import read_metadata
from toolkit.datasets.stereo.plausible import check_disparity
from toolkit.datasets.stereo.sets import StereoSet, open_whole_set
from toolkit.segmentation.ridge.layout import LONG_SIDE_PX
from toolkit.stereo.joint_layout import LONG_SIDE_KEY, SHIPPED_WEIGHTS
from toolkit.training.job import FRAMES_FOLDER, Job
from toolkit.training.joint.module import JointModule, Material
from toolkit.training.joint.network import JointNetwork
from toolkit.training.joint.pairs import Pair, simulated_pair
from toolkit.training.joint.plan import Plan, make_plan
from toolkit.training.joint.weights import read_weights
from toolkit.training.loop import fit
from toolkit.training.ridge import weights as ridge_weights
from toolkit.training.ridge.frames import Frame, save_missing

_FINE_TUNING_RATE, _FRESH_RATE = 1e-3, 8e-3


def train(job: Job) -> None:
    """Leave the model with the lowest validation loss in the run folder."""
    plan = make_plan(job.settings, open_whole_set(job.data, ()))
    torch.manual_seed(job.settings.seed)
    torch.set_flush_denormal(True)  # attention makes many, and they are slow
    network, long_side_px, new_head = _start(job)
    long_side_px = job.settings.image_size or long_side_px
    if plan.outlines is None:
        network.ridge.requires_grad_(False)
    elif not job.settings.from_scratch:
        network.ridge.freeze_first_layers()
    rate = plan.options.learning_rate or (_FRESH_RATE if new_head else _FINE_TUNING_RATE)
    cache = job.folder / FRAMES_FOLDER
    try:
        train, val = (_prepare(plan, part, cache, job.settings.seed, long_side_px) for part in (0, 1))
        fit(JointModule(network, (train, val), job, rate, long_side_px, new_head))
    finally:
        rank_zero_only(shutil.rmtree)(cache, ignore_errors=True)


def _start(job: Job) -> tuple[JointNetwork, int, bool]:
    """The network, its long side, and whether its stereo head is untrained."""
    if job.settings.from_scratch:
        return JointNetwork(), LONG_SIDE_PX, True
    weights = job.weights or SHIPPED_WEIGHTS
    if LONG_SIDE_KEY in read_metadata(weights):
        return *read_weights(weights), False
    ridge, long_side_px = ridge_weights.read_weights(weights)
    return JointNetwork(ridge), long_side_px, True


def _prepare(plan: Plan, part: int, cache: Path, seed: int, long_side_px: int) -> Material:
    split, pairs = ("train", "val")[part], plan.pairs[part]

    def cached(name: str, count: int, make: Callable[..., Pair | Frame]) -> list[Path]:
        paths = [cache / f"{name}-{split}-{number}.npy" for number in range(count)]
        return save_missing(paths, lambda number: make(number, long_side_px), f"Preparing {split} {name}")

    if isinstance(pairs, int):
        paths = cached("pairs", pairs, partial(simulated_pair, seed, split))
    else:
        paths = cached("pairs", len(pairs), partial(_stored_pair, pairs))
    labels = plan.outlines and plan.outlines[part]
    return Material(paths, cached("images", len(labels.images), partial(_frame, labels)) if labels else [])


def _stored_pair(pairs: StereoSet, number: int, long_side_px: int) -> Pair:
    sample = pairs[number]
    check_disparity(sample)
    assert sample.disparity_px is not None
    branch = np.zeros_like(sample.disparity_px) if sample.branch_mask is None else sample.branch_mask
    return Pair(sample.left, sample.right, sample.disparity_px, branch).shrunk(long_side_px)


def _frame(labels: LabelSet, number: int, long_side_px: int) -> Frame:
    image = labels.images[number]
    assert image.path is not None
    return Frame.prepare(read_image(image.path), image.outlines, long_side_px)

"""`bt train stereo`, inside the training process."""

import hashlib
import shutil
from dataclasses import replace
from math import inf
from typing import Any

import numpy as np
import torch

from toolkit.base import files
from toolkit.base.arrays import spread
from toolkit.base.console import track
from toolkit.base.errors import ToolkitError
from toolkit.camera.alignment import PairError
from toolkit.camera.pair import prepare_pair
from toolkit.camera.rig import zed_mini
from toolkit.stereo.metrics import DisparityErrors
from toolkit.stereo.networks.base import StereoNetwork
from toolkit.stereo.networks.table import build_network
from toolkit.stereo.networks.weights import load_network
from toolkit.training.job import Job
from toolkit.training.loop import chosen_gpus, fit
from toolkit.training.stereo.head_start import give_head_start
from toolkit.training.stereo.module import StereoModule, window_errors
from toolkit.training.stereo.options import StereoOptions, read_options
from toolkit.training.stereo.pool import Pool, Windows
from toolkit.training.stereo.results import METRICS_NAME, HeldOut, Outcome
from toolkit.training.stereo.sources import Source, open_sources
from toolkit.training.stereo.teacher import taught

_GPU_BATCH, _CPU_BATCH = 4, 1
_CHECKED_FIRST = 8
_LABELS_FOLDER = ".teacher"


def train(job: Job) -> None:
    """Leave the weights that did best on the validation split in the run folder, and their test score."""
    settings = job.settings
    on_gpu = bool(chosen_gpus(settings.device))
    options = read_options(settings, on_gpu)
    torch.manual_seed(settings.seed)
    network = _starting_network(job, options)
    source = open_sources(job.data, settings, options)
    pools = _pools(source, job, options, network.max_disparity_px)
    files.write_json(job.folder / "options.json", options.model_dump())
    module = StereoModule(network, pools, job, options, _GPU_BATCH if on_gpu else _CPU_BATCH)
    fit(module)
    if not module.trainer.is_global_zero:
        return
    device = module.trainer.strategy.root_device
    test = Windows(Pool(source.test, inf, labelled=True, check=False), options)
    outcome = Outcome(
        name=job.folder.name,
        model=settings.model,
        supervision=options.supervision,
        steps=module.global_step,
        skipped=sorted(module.skipped),
        before=job.weights and _held_out(_starting_network(job, options), test, device),
        after=_held_out(load_network(job.folder), test, device),
    )
    files.write_json(job.folder / METRICS_NAME, outcome.model_dump())
    shutil.rmtree(job.folder / _LABELS_FOLDER, ignore_errors=True)


def _starting_network(job: Job, options: StereoOptions) -> StereoNetwork:
    keywords: dict[str, Any] = {"max_disparity_px": options.max_disparity_px, **options.network}
    if job.weights is None:
        network = build_network(job.settings.model, **keywords)
        if options.head_start:
            give_head_start(network)
        return network
    return load_network(job.weights, job.settings.model, **keywords)


def _pools(source: Source, job: Job, options: StereoOptions, limit_px: float) -> tuple[Pool, Pool]:
    """The training and validation pairs, once a few of them have been found sound."""
    if options.supervision in ("self", "distil"):
        _check_views(source)
    if options.teacher is not None:
        key = f"{source.digest} {limit_px} {job.settings.image_size} {options!r}"
        folder = job.folder / _LABELS_FOLDER / hashlib.sha256(ascii(key).encode()).hexdigest()[:16]
        labelled = (
            taught(readers, options.teacher, options.cross_check, limit_px, folder / split)
            for split, readers in (("train", source.train), ("val", source.val))
        )
        source = replace(source, train=next(labelled), val=next(labelled))
    check = options.check_labels and options.supervision in ("truth", "nerf")
    train, val = (
        Pool(readers, limit_px, options.supervision != "self", check)
        for readers in (source.train, source.val)
    )
    for index in spread(range(len(train)), _CHECKED_FIRST):
        train.take(index)
    if train.share_in_range < 0.5:
        raise ToolkitError(
            f"Only {train.share_in_range:.0%} of the disparities in {source.path} lie between 0 and "
            f"{limit_px:g} px. Check their scale and sign, raise --max-disparity, or lower --image-size."
        )
    if not any(val.get(index) for index in range(len(val))):
        raise ToolkitError(f"No validation pair of {source.path} has a valid pixel: add some that do.")
    return train, val


def _check_views(source: Source) -> None:
    """Without truth, nothing else would notice views that are swapped or not rectified."""
    faults, readers = [], spread(source.train, 3)
    for example in (reader() for reader in readers):
        try:
            prepare_pair(example.left, example.right, zed_mini(example.size_wh))
        except PairError as error:
            faults.append(f"{example.name}: {error}")
    if 2 * len(faults) > len(readers):
        raise ToolkitError(f"The pairs of {source.path} are not fit to learn from. {faults[0]}")


@torch.no_grad()
def _held_out(network: StereoNetwork, test: Windows, device: torch.device) -> HeldOut | None:
    network.to(device).eval()
    usable = [index for index in range(len(test)) if test.pool.get(index)]
    whole = branch = DisparityErrors()
    for index in track(usable, "Scoring test pairs"):
        item = test[index]
        views = (torch.from_numpy(np.float32(item[side]))[None].to(device) for side in ("left", "right"))
        errors = window_errors(network(*views)[-1][0].cpu().numpy(), item["disparity_px"], item["classes"])
        whole, branch = whole + errors[0], branch + errors[1]
    figures = {
        prefix + name: errors.figures()[name]
        for prefix, errors in (("", whole), ("branch_", branch))
        for name in ("epe_px", "bad3")
    }
    return HeldOut(pairs=len(usable), **figures) if usable else None

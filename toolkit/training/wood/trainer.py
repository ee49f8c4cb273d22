"""`bt train wood`, in its own process."""

from collections.abc import Sequence

import numpy as np
import torch

from toolkit.base.arrays import spread
from toolkit.base.console import note, track
from toolkit.base.errors import ToolkitError
from toolkit.datasets.rgbd import read_frame, wood_pairs
from toolkit.datasets.store import Dataset, StoredPair
from toolkit.occlusion.finder import WoodFinder
from toolkit.occlusion.metrics import WoodErrors, wood_errors
from toolkit.occlusion.models import DEFAULT_MODEL, ONNX_NAME, WEIGHTS_NAME, Card
from toolkit.occlusion.networks.base import WoodNetwork
from toolkit.occlusion.networks.lite import ENCODER, WoodLite
from toolkit.occlusion.networks.transunet import TransUNet
from toolkit.occlusion.networks.unet import UNet
from toolkit.occlusion.networks.weights import build_network, load_network, save_network, with_size
from toolkit.training.job import Job
from toolkit.training.loop import fit
from toolkit.training.wood.export import export_wood, read_network
from toolkit.training.wood.module import WoodModule
from toolkit.training.wood.options import WoodOptions, read_options

THRESHOLDS = (0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8)
_FINE_TUNING_SLOWER = 6


def train(job: Job) -> None:
    """Leave the best model in the run folder, with the threshold that suits the validation trees."""
    options, dataset = read_options(job.settings), Dataset.open(job.data)
    val = spread(wood_pairs(dataset, "val"), options.val_frames)
    torch.manual_seed(job.settings.seed)
    network, rate = _starting_network(job, options)
    module = WoodModule(
        network, (wood_pairs(dataset, "train"), val), job, options, options.learning_rate or rate
    )
    fit(module)
    if module.trainer.is_global_zero:
        best = load_network(job.folder / WEIGHTS_NAME).to(module.trainer.strategy.root_device)
        threshold = pick_threshold(WoodFinder.of_network(best), val)
        note(f"{job.settings.model}: wood is what scores {threshold} or more, as suits the validation trees.")
        best.card = best.card.model_copy(update={"threshold": threshold})
        save_network(job.folder / WEIGHTS_NAME, best)
        if job.settings.model == DEFAULT_MODEL:
            export_wood(job.folder / WEIGHTS_NAME, job.folder / ONNX_NAME)


def pick_threshold(finder: WoodFinder, pairs: Sequence[StoredPair]) -> float:
    """The one with the least skeleton RMSE.

    A regression would always take the lowest, which dilutes its skeleton: it gets the greatest IoU.
    """
    totals = [WoodErrors() for _ in THRESHOLDS]
    for pair in track(pairs, "Picking the threshold"):
        frame = read_frame(pair)
        maps = finder.maps(frame.image, frame.depth_m, frame.focal_px)
        for index, threshold in enumerate(THRESHOLDS):
            found_m = finder.decide(*maps, threshold=threshold).depth_m
            totals[index] += wood_errors(found_m, frame.wood_m, frame.hidden)
    regressed = finder.card.architecture.kind == "regression"
    costs = [-t.shares()["iou"] if regressed else t.region("skeleton")["rmse_m"] for t in totals]
    return THRESHOLDS[int(np.argmin(np.nan_to_num(costs, nan=np.inf)))]


def _starting_network(job: Job, options: WoodOptions) -> tuple[WoodNetwork, float]:
    """The network and its learning rate. Unless told otherwise, wood-lite starts from the shipped weights."""
    settings = job.settings
    shipped = settings.model == DEFAULT_MODEL and not (settings.from_scratch or options.imagenet)
    start = read_network(job.weights or DEFAULT_MODEL) if job.weights or shipped else None
    chosen = {"inputs": options.input, "width": options.width, "long_side_px": settings.image_size}
    changes = {"model": settings.model} | {name: value for name, value in chosen.items() if value}
    card = with_size((start.card if start else Card(model=settings.model)).model_copy(update=changes))
    try:
        network = WoodLite(card, pretrained=True) if options.imagenet else build_network(card)
    except (OSError, RuntimeError) as error:
        raise job.download_failed(f"timm/{ENCODER}", error) from error
    if isinstance(network, WoodLite) and not settings.from_scratch:
        network.stem.requires_grad_(False)
    rate = card.architecture.learning_rate
    if start is None:
        return network, rate
    _take_over(network, start, job)
    return network, rate / (_FINE_TUNING_SLOWER if start.card.model == card.model else 1)


def _take_over(network: WoodNetwork, start: WoodNetwork, job: Job) -> None:
    """All weights of the same model, or as in the paper the first four levels of a U-Net for TransUNet."""
    theirs, ours = start.card, network.card
    if theirs.width == ours.width and theirs.model == ours.model:
        network.load_state_dict(start.state_dict())
    elif theirs.width == ours.width and isinstance(start, UNet) and isinstance(network, TransUNet):
        network.encoder.load_state_dict(start.encoder.state_dict(), strict=False)
    else:
        raise ToolkitError(
            f"{job.weights} holds {theirs.model} at width {theirs.width:g}, which does not fit "
            f"{ours.model} at width {ours.width:g}: give that model and width, or other weights."
        )

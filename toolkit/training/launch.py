"""Starting or resuming a segmentor's run: checks first, then training in a process of its own.

That process may change its threads, environment and working folder freely, and when the system kills it
for its memory, this one is still there to say so and to go on with a recipe.
"""

import os
import subprocess
import sys
from pathlib import Path

from filelock import FileLock, Timeout

from toolkit.annotations.labelset import LabelSet
from toolkit.annotations.outline import BRANCH, CLASSES
from toolkit.base.console import note
from toolkit.base.errors import ToolkitError
from toolkit.datasets.store import Dataset
from toolkit.segmentation.children import describe_exit
from toolkit.segmentation.models import find_model
from toolkit.segmentation.segmentor import find_weights
from toolkit.training.catalogue import training_obstacle
from toolkit.training.runs import RECORD_NAME, Run, link_run, plan_run
from toolkit.training.settings import TrainSettings


def train_segmentor(settings: TrainSettings, dataset: Dataset, out: Path | None = None) -> Run:
    """The finished run. One that is already finished is returned as it is, an interrupted one resumes."""
    model = find_model(settings.model)
    weights = None
    if settings.weights is not None:
        family, weights = find_weights(settings.weights)
        if family is not model.family:
            raise ToolkitError(
                f"{weights} holds {family.package} weights, which {model.name} cannot start from."
            )
    settings = settings.model_copy(update={"model": model.name, "weights": weights and weights.resolve()})
    run = plan_run("seg", settings, dataset, out)
    if run.finished:
        note(f"{run.folder} is already finished.")
        return run
    if obstacle := training_obstacle(model.family):
        raise ToolkitError(obstacle)
    train, val = training_splits(dataset)
    action = "Resuming" if run.has_checkpoint else "Training"
    if not (run.folder / RECORD_NAME).exists():
        run.saved("training")
    try:
        with FileLock(run.folder / ".lock", timeout=0):
            counts = f"{len(train.images)} training and {len(val.images)} validation images"
            note(f"{action} {model.name} in {run.folder}, with {counts}.")
            run = _supervise(run.saved("training"))
    except Timeout:
        raise ToolkitError(
            f"Another process is training in {run.folder}: wait for it, or give another --out."
        ) from None
    link_run(run, dataset)
    return run


def training_splits(dataset: Dataset) -> tuple[LabelSet, LabelSet]:
    """The train and val splits, once they have been found fit to train on."""
    if not dataset.pairs():
        raise ToolkitError(
            f"{dataset.path} is empty. Fill it with `bt dataset add` or `bt dataset simulate`."
        )
    splits = {split: dataset.labelled_images(split) for split in ("train", "val")}
    if not any(labelset.images for labelset in splits.values()) and not dataset.labelled_images().images:
        raise ToolkitError(
            f"{dataset.path} has no outlines. Draw them with `bt annotate serve`, or import some."
        )
    for split, labelset in splits.items():
        labels = {
            o.label for image in labelset.images for o in image.outlines if not o.crowd and o.area_px > 0
        }
        if foreign := labels - set(CLASSES):
            raise ToolkitError(
                f"{dataset.path} has the classes {', '.join(sorted(foreign))}, but models learn "
                f"{' and '.join(CLASSES)}. Import its labels again with --map NAME=branch|trunk|ignore."
            )
        if BRANCH not in labels:
            raise ToolkitError(
                f"The {split} split of {dataset.path} has no outlined branch. Training needs some in both "
                "train and val: label more pairs, then run `bt dataset split`."
            )
    return splits["train"], splits["val"]


def _supervise(run: Run) -> Run:
    command = [sys.executable, "-P", "-m", "toolkit.training.process", os.fspath(run.folder.resolve())]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=2) as child:
        exit_code = child.wait()
    if exit_code == 0:
        return run.saved("finished")
    error = Run.open(run.folder).record.error or f"Training {run.model} {describe_exit(exit_code)}"
    run.saved("failed", error)
    raise ToolkitError(error)

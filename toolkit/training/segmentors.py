"""The `seg` task: what all families of segmentors share, before and inside the training process."""

from importlib import import_module
from pathlib import Path

from toolkit.annotations.labelset import LabelSet
from toolkit.annotations.outline import BRANCH, CLASSES
from toolkit.base.console import track
from toolkit.base.errors import ToolkitError
from toolkit.base.images import read_image
from toolkit.datasets.store import Dataset
from toolkit.segmentation.models import RIDGE, find_model
from toolkit.segmentation.segmentor import find_weights
from toolkit.training.catalogue import training_obstacle
from toolkit.training.job import Job, TrainJob
from toolkit.training.launch import train_run
from toolkit.training.runs import Run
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
    if model.family is not RIDGE and settings.nodes * settings.cpu_processes > 1:
        raise ToolkitError(
            f"{model.name} trains on one machine's GPUs, or in one process with --device cpu. "
            "Only ridge takes --nodes and --device cpu:N."
        )

    def check() -> str:
        if obstacle := training_obstacle(model.family):
            raise ToolkitError(obstacle)
        train, val = training_splits(dataset)
        return f"{len(train.images)} training and {len(val.images)} validation images"

    settings = settings.model_copy(update={"model": model.name, "weights": weights})
    return train_run("seg", settings, dataset, out, check)


def train(job: Job) -> None:
    """Hands the labelled images to the trainer of the model's family."""
    dataset = Dataset.open(job.data)
    splits = training_splits(dataset)
    # Ultralytics would pass over a damaged image in silence, and the others fail on it hours later.
    paths = [image.path for split in splits for image in split.images if image.path]
    for path in track(paths, "Checking images"):
        read_image(path)
    trainer = import_module(f"toolkit.training.{find_model(job.settings.model).family.package}.trainer")
    trainer.train(TrainJob(job.settings, job.folder, job.data, *splits))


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

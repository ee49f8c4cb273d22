"""Training followed by scoring on the test split: of one model, or of a recipe's many."""

from collections.abc import Mapping
from pathlib import Path

from toolkit.base import files
from toolkit.datasets.store import Dataset
from toolkit.evaluation.seg_table import TABLE_NAME, SegRow, score_model, write_table
from toolkit.training.recipe_loop import Table, run_recipe
from toolkit.training.runs import Run
from toolkit.training.segmentors import train_segmentor, training_splits
from toolkit.training.settings import TrainSettings

METRICS_NAME = "metrics.json"


def score_run(run: Run, dataset: Dataset) -> SegRow:
    """The finished run's row on the test split that it was trained beside, computed once."""
    path = run.folder / METRICS_NAME
    if path.is_file():
        return files.read_model(path, SegRow)
    test = dataset.labelled_images("test")
    if not any(image.outlines for image in test.images):
        return SegRow(
            name=run.name, error="not scored: the test split has no outlines. Label some of its pairs."
        )
    row = score_model(run.name, run.folder, test)
    files.write_json(path, row.model_dump())
    return row


def train_recipe(runs: Mapping[str, TrainSettings], dataset: Dataset, folder: Path) -> list[SegRow]:
    """A row for each run, as in the table that is written to `folder`."""
    training_splits(dataset)
    table = Table(
        f"{TABLE_NAME}.json",
        lambda run: score_run(run, dataset),
        lambda name, cause: SegRow(name=name, error=cause),
        write_table,
    )
    return run_recipe(runs, folder, lambda settings, out: train_segmentor(settings, dataset, out), table)

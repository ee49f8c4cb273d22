"""Training followed by scoring on the test split: of one model, or of a recipe's many."""

from collections.abc import Mapping
from pathlib import Path

from toolkit.base import files
from toolkit.base.console import note
from toolkit.base.errors import ToolkitError
from toolkit.datasets.store import Dataset
from toolkit.evaluation.seg_table import TABLE_NAME, SegRow, score_model, write_table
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


def run_recipe(runs: Mapping[str, TrainSettings], dataset: Dataset, folder: Path) -> list[SegRow]:
    """Trains and scores each run in a folder of its name. A failure becomes that run's row."""
    training_splits(dataset)
    if files.is_vacant(folder):
        write_table(folder, [])
    elif not (folder / f"{TABLE_NAME}.json").is_file():
        raise ToolkitError(f"{folder} holds other files than a recipe's runs. Give another --out.")
    rows = []
    for number, (name, settings) in enumerate(runs.items(), 1):
        note(f"Run {number} of {len(runs)}: {name}")
        try:
            rows.append(score_run(train_segmentor(settings, dataset, folder / name), dataset))
        except Exception as error:  # whatever it is, it must not cost the other runs their night
            cause = str(error) if isinstance(error, ToolkitError) else repr(error)
            note(f"{name} failed: {cause}")
            rows.append(SegRow(name=name, error=cause))
        write_table(folder, rows)
    return rows

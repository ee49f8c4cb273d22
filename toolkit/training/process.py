"""The process that `launch` starts: `python -m toolkit.training.process RUN_FOLDER`."""

import signal
import sys
import traceback
from importlib import import_module
from pathlib import Path

from toolkit.base import files
from toolkit.base.console import track
from toolkit.base.errors import ToolkitError
from toolkit.base.images import read_image
from toolkit.datasets.store import Dataset
from toolkit.segmentation.children import MEMORY_FIX, exit_with_parent, is_out_of_memory
from toolkit.segmentation.models import find_model
from toolkit.training.job import TrainJob
from toolkit.training.launch import training_splits
from toolkit.training.runs import Run


def main(folder: Path) -> int:
    """Trains the run in `folder`. The cause of a failure goes into its record."""
    run = Run.open(folder)
    try:
        settings, dataset = run.record.settings, Dataset.open(run.record.dataset)
        train, val = training_splits(dataset)
        # Ultralytics would pass over a damaged image in silence, and the others fail on it hours later.
        for path in track(
            [image.path for image in (*train.images, *val.images) if image.path], "Checking images"
        ):
            read_image(path)
        trainer = import_module(f"toolkit.training.{find_model(run.model).family.package}.trainer")
        trainer.train(TrainJob(settings, folder, dataset, train, val, settings.weights))
    except Exception as error:
        run.saved("failed", _explain(error, run))
        return 1
    return 0


def _explain(error: Exception, run: Run) -> str:
    if isinstance(error, ToolkitError):
        return str(error)
    if is_out_of_memory(error):
        return f"Training {run.model} ran out of memory. {MEMORY_FIX}"
    log = run.folder / "traceback.txt"
    files.write_bytes(log, traceback.format_exc().encode())
    cause = str(error).strip().partition("\n")[0]
    return f"Training {run.model} failed: {cause} ({type(error).__name__}). Check --set; {log} has more."


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # checkpoints are always whole, so there is nothing to tidy
    exit_with_parent()
    sys.exit(main(Path(sys.argv[1])))

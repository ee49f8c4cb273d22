"""The process that `launch` starts: `python -m toolkit.training.process RUN_FOLDER`."""

import signal
import sys
from importlib import import_module
from pathlib import Path

from toolkit.base.errors import ToolkitError
from toolkit.datasets.store import Dataset
from toolkit.segmentation.children import MEMORY_FIX, exit_with_parent, is_out_of_memory
from toolkit.segmentation.models import find_model
from toolkit.training.job import TrainJob
from toolkit.training.launch import training_splits
from toolkit.training.runs import Run


def main(folder: Path) -> int:
    """Trains the run in `folder`. A failure that a user can mend goes into its record."""
    run = Run.open(folder)
    try:
        trainer = import_module(f"toolkit.training.{find_model(run.model).family.package}.trainer")
        settings, dataset = run.record.settings, Dataset.open(run.record.dataset)
        trainer.train(TrainJob(settings, folder, dataset, *training_splits(dataset), settings.weights))
    except Exception as error:
        if is_out_of_memory(error):
            run.saved("failed", f"Training {run.model} ran out of memory. {MEMORY_FIX}")
        elif isinstance(error, ToolkitError | OSError):
            run.saved("failed", str(error))
        else:
            raise
        return 1
    return 0


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # checkpoints are always whole, so there is nothing to tidy
    exit_with_parent()
    sys.exit(main(Path(sys.argv[1])))

"""The process that `launch` starts: `python -m toolkit.training.process RUN_FOLDER RECORD`.

Lightning starts the same command once more for each further device.
"""

import atexit
import gc
import signal
import sys
import traceback
from pathlib import Path
from pkgutil import resolve_name

from toolkit.base import files
from toolkit.base.console import note
from toolkit.base.errors import ToolkitError
from toolkit.segmentation.children import MEMORY_FIX, exit_with_parent, is_out_of_memory
from toolkit.training.job import Job
from toolkit.training.runs import Run, RunRecord
from toolkit.training.tasks import TASKS


def main(run: Run) -> int:
    """Trains the run. The cause of a failure goes into its record."""
    try:
        resolve_name(TASKS[run.record.task])(Job(run.record.settings, run.folder, run.record.dataset))
    except (Exception, SystemExit) as error:  # on SIGTERM, Lightning would exit with 0
        # When one of many processes fails, the others only notice that it has gone.
        if isinstance(error, ToolkitError) or not run.stored_error():
            try:
                run.saved("failed", _explain(error, run))
            except ToolkitError as unwritable:  # a full disk
                note(str(unwritable))
        return 1
    return 0


def _explain(error: BaseException, run: Run) -> str:
    if isinstance(error, SystemExit):
        return f"Training {run.model} was stopped before its end. The same command again resumes it."
    if isinstance(error, ToolkitError):
        return str(error).rpartition("ToolkitError: ")[2].strip()  # a loader's worker adds its traceback
    if is_out_of_memory(error):
        return f"Training {run.model} ran out of memory. {MEMORY_FIX}"
    log = run.folder / "traceback.txt"
    files.write_bytes(log, traceback.format_exc().encode())
    cause = str(error).strip().partition("\n")[0]
    return f"Training {run.model} failed: {cause} ({type(error).__name__}). Check --set; {log} has more."


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # checkpoints are always whole, so there is nothing to tidy
    exit_with_parent()
    atexit.register(gc.freeze)  # spares a last search of PyTorch's objects for garbage
    sys.exit(main(Run(Path(sys.argv[1]), RunRecord.model_validate_json(sys.argv[2]))))

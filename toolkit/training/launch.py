"""Starting or resuming a run: checks first, then training in a process of its own.

That process may change its threads, environment and working folder freely, and when the system kills it
for its memory, this one is still there to say so and to go on with a recipe.
"""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout

from toolkit.base.console import note
from toolkit.base.errors import ToolkitError
from toolkit.datasets.store import Dataset
from toolkit.segmentation.children import describe_exit
from toolkit.training.runs import RECORD_NAME, Run, TrainingData, link_run, new_record, plan_run
from toolkit.training.settings import TrainSettings


def train_run(
    task: str, settings: TrainSettings, data: TrainingData, out: Path | None, check: Callable[[], str]
) -> Run:
    """The finished run. One that is already finished is returned as it is, an interrupted one resumes.

    `check` raises for anything that would stop the training, before a file is written. It returns
    what there is to train on, such as "6 training and 2 validation pairs".
    """
    if settings.weights is not None:
        settings = settings.model_copy(update={"weights": settings.weights.resolve()})
    if out is None and (settings.nodes > 1 or is_follower()):
        raise ToolkitError("Training on many nodes needs --out: a folder that all of them share.")
    if out is not None and is_follower():
        return _follow(Run(out, new_record(task, settings, data)), check)
    run = plan_run(task, settings, data, out)
    if run.finished:
        note(f"{run.folder} is already finished.")
        return run
    counts = check()
    action = "Resuming" if run.has_checkpoint else "Training"
    if not (run.folder / RECORD_NAME).exists():
        run.saved("training")
    try:
        with FileLock(run.folder / ".lock", timeout=0):
            note(f"{action} {run.model} in {run.folder}, with {counts}.")
            if error := _supervise(run.saved("training")):
                run.saved("failed", error)
                raise ToolkitError(error)
            run = run.saved("finished")
    except Timeout:
        raise ToolkitError(
            f"Another process is training in {run.folder}: wait for it, or give another --out."
        ) from None
    if Dataset.exists(data.path):
        link_run(run, data)
    return run


def is_follower() -> bool:
    """Whether this is one of a cluster's processes other than the first, which alone keeps the record."""
    ranks = ("RANK", "LOCAL_RANK", "NODE_RANK", "GROUP_RANK", "SLURM_PROCID")
    return any(os.environ.get(name, "0") != "0" for name in ranks)


def _follow(run: Run, check: Callable[[], str]) -> Run:
    if not ((run.folder / RECORD_NAME).is_file() and Run.open(run.folder).finished):
        check()
        if error := _supervise(run):
            raise ToolkitError(error)
    return run


def _supervise(run: Run) -> str | None:
    """Why the training failed, if it did."""
    arguments = [os.fspath(run.folder.resolve()), run.record.model_dump_json()]
    command = [sys.executable, "-P", "-m", "toolkit.training.process", *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=2) as child:
        exit_code = child.wait()
    if exit_code == 0:
        return None
    return run.stored_error() or f"Training {run.model} {describe_exit(exit_code)}"

"""Starting or resuming a run: checks first, then training in a process of its own.

That process may change its threads, environment and working folder freely, and when the system kills it
for its memory, this one is still there to say so and to go on with a recipe.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout

from toolkit.base.console import note
from toolkit.base.errors import ToolkitError
from toolkit.datasets.store import Dataset
from toolkit.segmentation.children import describe_exit
from toolkit.training.job import FRAMES_FOLDER
from toolkit.training.runs import RECORD_NAME, Run, TrainingData, link_run, plan_run
from toolkit.training.settings import TrainSettings

_LEADER_MINUTES = 30  # as long as PyTorch waits for a node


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
    run = plan_run(task, settings, data, out)
    if run.finished:
        note(f"{run.folder} is already finished.")
    elif is_follower():
        check()
        _follow(run)
    else:
        run = _lead(run, check())
    if Dataset.exists(data.path) and not is_follower():
        link_run(run, data)
    return run


def is_follower() -> bool:
    """Whether this is one of a cluster's processes other than the first, which alone keeps the record."""
    ranks = ("RANK", "LOCAL_RANK", "NODE_RANK", "GROUP_RANK", "SLURM_PROCID")
    return any(os.environ.get(name, "0") != "0" for name in ranks)


def _lead(run: Run, counts: str) -> Run:
    action = "Resuming" if run.has_checkpoint else "Training"
    if not (run.folder / RECORD_NAME).exists():
        run.saved("training")
    try:
        with FileLock(run.folder / ".lock", timeout=0):
            if not run.is_on_record and (run.folder / FRAMES_FOLDER).exists():
                shutil.rmtree(run.folder / FRAMES_FOLDER)  # an abandoned attempt's, of other data or sizes
            note(f"{action} {run.model} in {run.folder}, with {counts}.")
            if error := _supervise(run.saved("training")):
                run.saved("failed", error)
                raise ToolkitError(error)
            return run.saved("finished")
    except Timeout:
        raise ToolkitError(
            f"Another process is training in {run.folder}: wait for it, or give another --out."
        ) from None


def _follow(run: Run) -> None:
    """Waits for the record first: the leader would not take a folder that a follower has written in."""
    deadline = time.monotonic() + 60 * _LEADER_MINUTES
    if not run.is_on_record:
        note(f"Waiting for the first node to start {run.folder}.")
    while not run.is_on_record:
        if time.monotonic() > deadline:
            raise ToolkitError(
                f"No node has started {run.folder} in {_LEADER_MINUTES} minutes. Give every node the same "
                "command and data, one of them NODE_RANK=0, and an --out that all of them share."
            )
        time.sleep(0.2)
    if error := _supervise(run):
        raise ToolkitError(error)


def _supervise(run: Run) -> str | None:
    """Why the training failed, if it did."""
    arguments = [os.fspath(run.folder.resolve()), run.record.model_dump_json()]
    command = [sys.executable, "-P", "-m", "toolkit.training.process", *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=2) as child:
        exit_code = child.wait()
    if exit_code == 0:
        return None
    return run.stored_error() or f"Training {run.model} {describe_exit(exit_code)}"

"""Run folders: what was trained, on which data, and how far it got."""

import contextlib
import hashlib
import os
import platform
from dataclasses import dataclass
from importlib import metadata
from itertools import count
from pathlib import Path
from typing import Literal, Protocol

from pydantic import BaseModel

from toolkit.base import defaults, files
from toolkit.base.errors import ToolkitError
from toolkit.training.settings import TrainSettings

RECORD_NAME = "run.json"
_LINKS_FOLDER = ".runs"
_CHECKPOINT_SUFFIXES = {".pt", ".pth", ".ckpt", ".onnx", ".safetensors"}
_PACKAGES = ("branch-toolkit", "numpy", "torch", "ultralytics-opencv-headless", "lightning", "timm")
_MAY_CHANGE_ON_RESUME = {"batch", "device", "nodes"}

Status = Literal["training", "failed", "finished"]


class TrainingData(Protocol):
    """What a run notes of its data. A `Dataset` is one."""

    @property
    def path(self) -> Path: ...

    def fingerprint(self) -> str: ...


class RunRecord(BaseModel):
    """The contents of `run.json`."""

    format: Literal[1] = 1
    task: str
    status: Status = "training"
    error: str | None = None
    settings: TrainSettings
    dataset: Path
    fingerprint: str
    versions: dict[str, str]


@dataclass(frozen=True)
class Run:
    """A run folder and its record."""

    folder: Path
    record: RunRecord

    @classmethod
    def open(cls, folder: Path) -> "Run":
        """The run in `folder`."""
        return cls(folder, files.read_model(folder / RECORD_NAME, RunRecord))

    @property
    def name(self) -> str:
        """What reports call it."""
        return self.folder.resolve().name

    @property
    def model(self) -> str:
        """The architecture's name."""
        return self.record.settings.model

    @property
    def finished(self) -> bool:
        """Whether training ran to its end."""
        return self.record.status == "finished"

    @property
    def has_checkpoint(self) -> bool:
        """Whether the folder holds anything learnt."""
        return any(path.suffix in _CHECKPOINT_SUFFIXES for path in self.folder.rglob("*"))

    @property
    def is_on_record(self) -> bool:
        """Whether the folder's record is of this run, and not of an attempt with other settings or data."""
        return (self.folder / RECORD_NAME).is_file() and not _difference(Run.open(self.folder), self.record)

    def stored_error(self) -> str | None:
        """The cause of failure that any of the run's processes has recorded."""
        return Run.open(self.folder).record.error if (self.folder / RECORD_NAME).is_file() else None

    def saved(self, status: Status, error: str | None = None) -> "Run":
        """Write the record with this status."""
        record = self.record.model_copy(update={"status": status, "error": error})
        files.write_json(self.folder / RECORD_NAME, record.model_dump(mode="json"))
        return Run(self.folder, record)


def new_record(task: str, settings: TrainSettings, data: TrainingData) -> RunRecord:
    """The record of a run that starts now."""
    return RunRecord(
        task=task,
        settings=settings,
        dataset=data.path.resolve(),
        fingerprint=data.fingerprint(),
        versions=_versions(),
    )


def plan_run(task: str, settings: TrainSettings, data: TrainingData, out: Path | None) -> Run:
    """The run that these settings belong to: a new one, one to resume, or a finished one.

    Nothing is written. Without `out` it is `runs/<task>/<model>`, numbered past other runs.
    """
    wanted = new_record(task, settings, data)
    if out is None:
        names = (settings.model if n == 1 else f"{settings.model}-{n}" for n in count(1))
        folders = (defaults.RUNS / task / name for name in names)
        out = next(folder for folder in folders if _obstacle(folder, wanted) is None)
    elif obstacle := _obstacle(out, wanted):
        raise ToolkitError(f"{out} {obstacle}. Give another --out.")
    if (out / RECORD_NAME).is_file() and (existing := Run.open(out)).finished:
        return existing
    return Run(out, wanted)


def link_run(run: Run, dataset: TrainingData) -> None:
    """Note the run in its data set, so that it is found wherever it lies."""
    folder = run.folder.resolve()
    name = f"{hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]}.json"
    if os.access(dataset.path, os.W_OK):
        relative = os.path.relpath(folder, dataset.path.resolve())
        files.write_json(dataset.path / _LINKS_FOLDER / name, relative)


def finished_runs(dataset: TrainingData, task: str = "seg") -> list[Run]:
    """The finished runs that were trained on this data set, by folder."""
    root = dataset.path.resolve()
    links = (root / _LINKS_FOLDER).glob("*.json")
    linked = {(root / str(files.read_json(link))).resolve() for link in links}
    nearby = {path.parent.resolve() for path in defaults.RUNS.glob(f"{task}/*/{RECORD_NAME}")}
    runs = [Run.open(f) for f in sorted(linked | nearby) if (f / RECORD_NAME).is_file()]
    fingerprint = dataset.fingerprint() if runs else None
    return [
        run
        for run in runs
        if run.finished
        and run.record.task == task
        and (run.record.dataset == root or run.record.fingerprint == fingerprint)
    ]


def _obstacle(folder: Path, wanted: RunRecord) -> str | None:
    """Why `folder` cannot take the wanted run, if it cannot."""
    if files.is_vacant(folder):  # asked first, since another node may be about to write the record
        return None
    if not (folder / RECORD_NAME).is_file():
        return "exists and is not a run folder"
    run = Run.open(folder)
    return _difference(run, wanted) if run.finished or run.has_checkpoint else None


def _difference(run: Run, wanted: RunRecord) -> str | None:
    old, new = run.record.settings.model_dump(), wanted.settings.model_dump()
    changed = [key for key in new if old[key] != new[key]]
    if not run.finished:
        changed = [key for key in changed if key not in _MAY_CHANGE_ON_RESUME]
    if changed:
        listed = ", ".join(f"{key} was {old[key]}, not {new[key]}" for key in changed)
        return f"holds a run with other settings ({listed})"
    if (run.record.task, run.record.fingerprint) != (wanted.task, wanted.fingerprint):
        return "holds a run on other data, or the data set has changed since"
    return None


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions

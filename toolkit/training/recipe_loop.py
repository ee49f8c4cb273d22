"""The one loop over a recipe's runs: each is trained and scored in turn, and a failure becomes its row."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from toolkit.base import files
from toolkit.base.console import note
from toolkit.base.errors import ToolkitError
from toolkit.training.launch import is_follower
from toolkit.training.runs import RECORD_NAME, Run
from toolkit.training.settings import TrainSettings

Row = TypeVar("Row")


@dataclass(frozen=True)
class Table(Generic[Row]):
    """How a task lists its runs.

    Attributes:
        name: the first file that `write` leaves in the recipe's folder.
        score: the row of a finished run.
        failure: the row of a run that failed, from its name and the cause.
    """

    name: str
    score: Callable[[Run], Row]
    failure: Callable[[str, str], Row]
    write: Callable[[Path, Sequence[Row]], None]


def run_recipe(
    runs: Mapping[str, TrainSettings],
    folder: Path,
    train: Callable[[TrainSettings, Path], Run],
    table: Table[Row],
) -> list[Row]:
    """Trains each run in a folder of its name. Its `weights` may name an earlier run.

    A follower writes no table, and has rows for failures only.
    """
    leads = not is_follower()
    if leads:
        _check_folder(folder, table.name)
    rows = []
    for number, (name, settings) in enumerate(runs.items(), 1):
        note(f"Run {number} of {len(runs)}: {name}")
        if str(settings.weights) in list(runs)[: number - 1]:
            settings = settings.model_copy(update={"weights": folder / str(settings.weights)})
        try:
            run = train(settings, folder / name)
            rows += [table.score(run)] if leads else []
        except Exception as error:  # whatever it is, it must not cost the other runs their night
            cause = str(error) if isinstance(error, ToolkitError) else repr(error)
            note(f"{name} failed: {cause}")
            rows.append(table.failure(name, cause))
        if leads:
            table.write(folder, rows)
    return rows


def _check_folder(folder: Path, table_name: str) -> None:
    """It is a recipe's if it has the table, or nothing but runs."""
    if folder.is_file():
        raise ToolkitError(f"{folder} is a file: give --out a folder.")
    runs = (files.is_vacant(path) or (path / RECORD_NAME).is_file() for path in folder.glob("[!.]*"))
    if not ((folder / table_name).is_file() or all(runs)):
        raise ToolkitError(f"{folder} holds other files than a recipe's runs. Give another --out.")

"""What every evaluation does around its measurements: choosing pairs and models, and its folder."""

import contextlib
import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import TypeVar

from toolkit.base import files
from toolkit.base.errors import ToolkitError
from toolkit.base.extras import DISTRIBUTION, OPENCV
from toolkit.stereo.choice import parse_choice

REPORT, RESULTS, SUMMARY, BRANCHES = "report.html", "results.json", "summary.csv", "branches.csv"
PROGRESS = ".bt-progress"

Choice = TypeVar("Choice")
Loaded = TypeVar("Loaded")


def check_folder(out: Path, own_format: str, names: Sequence[str]) -> None:
    """An earlier evaluation's files may be replaced by one of its kind, and no others."""
    if out.is_file():
        raise ToolkitError(f"{out} is a file: give a folder for --out.")
    with contextlib.suppress(ToolkitError):
        earlier = files.read_json(out / RESULTS)
        if isinstance(earlier, dict) and earlier.get("format") == own_format:
            return
    if taken := [name for name in names if (out / name).exists()]:
        raise ToolkitError(
            f"{out / taken[0]} is not from `bt evaluate` of this kind and would be lost: give another --out."
        )


def spread_over_distances(distances_m: Sequence[float | None], count: int | None) -> list[int]:
    """`count` indices, drawn in turn from each set distance, so that a few pairs still cover them all."""
    turns: Counter[float | None] = Counter()
    ranks = []
    for distance_m in distances_m:
        turns[distance_m] += 1
        ranks.append(turns[distance_m])
    return sorted(sorted(range(len(ranks)), key=ranks.__getitem__)[:count])


def load_models(
    choices: Mapping[str, Choice], build: Callable[[Choice], Loaded], notes: list[str] | None
) -> dict[str, Loaded]:
    """With `notes`, a model that cannot be loaded is noted and left out: nobody asked for it by name."""
    loaded = {}
    for name, choice in choices.items():
        try:
            loaded[name] = build(choice)
        except ToolkitError as error:
            if notes is None:
                raise
            notes.append(f"{name} is left out. {error}")
    return loaded


def short_path(folder: Path) -> str:
    here = Path.cwd().resolve()
    return str(folder.relative_to(here) if folder.parent.parent.is_relative_to(here) else folder)


def run_key(settings: object, models: Iterable[str]) -> str:
    """Differs whenever saved pair results might: with `settings`, or with the models' files."""
    paths = [parse_choice(model).path for model in models]
    weights = [file for path in paths for file in (path, *path.glob("*")) if file.is_file()]
    stamps = sorted(file.stat().st_mtime_ns for file in weights)
    return hashlib.sha256(files.to_json([settings, stamps])).hexdigest()[:16]


def rounded(values: Iterable[object]) -> list[object]:
    return [round(value, 5) if isinstance(value, float) else value for value in values]


def versions(*more: str) -> dict[str, str]:
    wanted = (DISTRIBUTION, "numpy", "numba", "onnxruntime", OPENCV, *more)
    return {name: found.version for name in wanted for found in metadata.distributions(name=name)}

"""`bt dataset simulate`."""

from pathlib import Path
from typing import Annotated

import typer

from toolkit.base import console, defaults
from toolkit.base.errors import ToolkitError
from toolkit.cli.convert import parse_size
from toolkit.cli.options import CalibOption, DatasetOption, JsonOption, SeedOption
from toolkit.cli.source_options import ResolutionOption


def simulate(
    dataset: DatasetOption = None,
    count: Annotated[int, typer.Option(min=1, max=100_000, metavar="N", help="How many pairs to add.")] = 30,
    seed: SeedOption = 0,
    distance: Annotated[
        list[float] | None,
        typer.Option(metavar="M", help="The set distance in metres. Repeatable.  [default: 1, 1.5 and 2]"),
    ] = None,
    kind: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="pine, broadleaf, indoor, backdrop or plain; else a mix. "
            "wood: RGB-D frames of trees with and without foliage.",
        ),
    ] = None,
    hard: Annotated[
        bool, typer.Option("--hard", help="Dense foliage, plain bark, more crossings and a worse camera.")
    ] = False,
    calib: CalibOption = None,
    resolution: ResolutionOption = None,
    views: Annotated[
        int | None,
        typer.Option(min=1, max=5000, metavar="N", help="For wood: frames a tree.  [default: up to 5]"),
    ] = None,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="For wood: only train, val or test trees.")
    ] = None,
    size: Annotated[
        str | None, typer.Option(metavar="WxH", help="For wood: the D435's frame.  [default: 640x480]")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Add simulated pairs with exact truth, from a ZED Mini or the camera of --calib."""
    from toolkit.camera.calibration import read_calibration
    from toolkit.camera.rig import zed_mini
    from toolkit.camera.sources.source import SourceSettings
    from toolkit.datasets.embedded import is_simulated
    from toolkit.datasets.simulator.fill import DISTANCES_M, add_simulated
    from toolkit.datasets.store import Dataset

    path = dataset or defaults.DATASET
    if dataset is None and Dataset.exists(path) and not all(map(is_simulated, Dataset.open(path).pairs())):
        raise ToolkitError(
            f"{path} holds real pairs, and simulated ones would enter their scores. Give --dataset with "
            f"a new folder, or --dataset {path} to mix them."
        )
    if kind == "wood":
        if distance or hard or resolution or (size and calib):
            raise ToolkitError(
                "--kind wood takes no --distance, --resolution or --hard, and only one of --size and --calib."
            )
        added = _add_wood(path, count, seed, views, split, size, calib)
    elif views or split or size:
        raise ToolkitError("--views, --split and --size are for --kind wood: give it, or leave them out.")
    else:
        rig = read_calibration(calib) if calib else None
        if resolution:
            size_wh = SourceSettings(resolution).mode.size_wh
            rig = rig.for_size(size_wh) if rig else zed_mini(size_wh)
        added = add_simulated(
            path, count, seed, distances_m=distance or DISTANCES_M, kind=kind, hard=hard, rig=rig
        )
    total = len(Dataset.open(path).names())
    if as_json:
        console.print_json({"dataset": str(path), "added": added, "pairs": total})
    else:
        console.say(
            f"Added {added} simulated {'frames' if kind == 'wood' else 'pairs'}: {path} now holds {total}."
        )


def _add_wood(
    path: Path,
    count: int,
    seed: int,
    views: int | None,
    split: str | None,
    size: str | None,
    calib: Path | None,
) -> int:
    from toolkit.camera.depth_files import read_camera
    from toolkit.camera.rgbd import D435_SIZE_WH, d435
    from toolkit.datasets.records import SPLITS
    from toolkit.datasets.simulator.fill_wood import add_wood

    if split not in (None, *SPLITS):
        raise ToolkitError(f"There is no split {split!r}: choose from {', '.join(SPLITS)}.")
    rig = read_camera(calib) if calib else d435(parse_size(size) or D435_SIZE_WH)
    return add_wood(path, count, seed, views=views, splits=[split] if split else SPLITS, rig=rig)

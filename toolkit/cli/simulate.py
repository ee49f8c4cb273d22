"""`bt dataset simulate`."""

from typing import Annotated

import typer

from toolkit.base import console, defaults
from toolkit.base.errors import ToolkitError
from toolkit.cli.options import CalibOption, DatasetOption, JsonOption, SeedOption


def simulate(
    dataset: DatasetOption = None,
    count: Annotated[int, typer.Option(min=1, max=100_000, metavar="N", help="How many pairs to add.")] = 30,
    seed: SeedOption = 0,
    distance: Annotated[
        list[float] | None,
        typer.Option(metavar="METRES", help="The set distance. Repeat it to take turns; else 1, 1.5 and 2."),
    ] = None,
    kind: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="pine, broadleaf, indoor, backdrop or plain; else a mix."),
    ] = None,
    hard: Annotated[
        bool, typer.Option("--hard", help="Dense foliage, plain bark, more crossings and a worse camera.")
    ] = False,
    calib: CalibOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add simulated pairs with exact truth, from a 1080p ZED Mini or the camera of --calib."""
    from toolkit.camera.calibration import read_calibration
    from toolkit.datasets.embedded import is_simulated
    from toolkit.datasets.simulator.fill import DISTANCES_M, add_simulated
    from toolkit.datasets.store import Dataset

    path = dataset or defaults.DATASET
    if dataset is None and Dataset.exists(path) and not all(map(is_simulated, Dataset.open(path).pairs())):
        raise ToolkitError(
            f"{path} holds real pairs, and simulated ones would enter their scores. Give --dataset with "
            f"a new folder, or --dataset {path} to mix them."
        )
    rig = read_calibration(calib) if calib else None
    added = add_simulated(
        path, count, seed, distances_m=distance or DISTANCES_M, kind=kind, hard=hard, rig=rig
    )
    total = len(Dataset.open(path).names())
    if as_json:
        console.print_json({"dataset": str(path), "added": added, "pairs": total})
    else:
        console.say(f"Added {added} simulated pairs: {path} now holds {total}.")

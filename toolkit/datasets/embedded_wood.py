"""The data set that the wood commands use: the user's, or simulated trees until that exists."""

from pathlib import Path

from toolkit.base import console, defaults
from toolkit.base.folders import cache_folder
from toolkit.camera.rgbd import d435
from toolkit.datasets.store import Dataset

FRAMES = {"train": 280, "val": 35, "test": 190}
EDITION = 1  # raise this whenever the trees or the depth sensor change
_VIEWS = 5
_STREAM = 4  # keeps these trees apart from those of `bt dataset simulate`


def resolve_wood_dataset(path: Path | None, split: str = "all") -> Dataset:
    """As `resolve_dataset`. Of the simulated set, only `split` is sure to be there."""
    embedded = cache_folder() / f"simulated-wood-{EDITION}"
    if path is not None and path.resolve() != embedded.resolve():
        return Dataset.open(path)
    if path is None:
        if any(defaults.DATASET.glob("[!.]*")):
            return Dataset.open(defaults.DATASET)
        console.note(f"There is no data set at {defaults.DATASET}, so this uses SIMULATED trees.")
    from toolkit.datasets.simulator.fill_wood import fill_wood, plan_frames

    dataset = Dataset.create(embedded)
    with dataset.locked():
        names = set(dataset.names())
        plans = (plan_frames(0, (0, FRAMES[s]), _VIEWS, [s], _STREAM) for s in FRAMES if split in (s, "all"))
        if orders := [order for plan in plans for order in plan if order.name not in names]:
            console.note(f"Simulating {len(orders)} frames, once, into {dataset.path}")
            fill_wood(dataset, orders, d435(), bare=False)
    return dataset

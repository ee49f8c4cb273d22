"""The data set that commands use: the user's, or a simulated one until that exists."""

from collections.abc import Iterable
from pathlib import Path

from toolkit.base import console, defaults
from toolkit.base.errors import ToolkitError
from toolkit.base.folders import cache_folder
from toolkit.datasets.records import SIMULATOR, SPLITS
from toolkit.datasets.store import Dataset, StoredPair

PAIRS = {"train": 60, "val": 9, "test": 24}
# Raise this whenever the simulator's pictures or truth change, so that no cached pair outlives them.
EDITION = 3
_STREAM = 2  # keeps these scenes apart from those of `bt dataset simulate`


def is_simulated(pair: StoredPair) -> bool:
    return pair.record.tags.get("source") == SIMULATOR


def embedded_path() -> Path:
    return cache_folder() / f"simulated-{EDITION}"


def embedded_dataset(splits: Iterable[str] = SPLITS) -> Dataset:
    """The simulated set, with every pair of `splits` made. Other splits may be missing."""
    wanted: dict[str, tuple[str, int]] = {}
    for split in splits:
        if split not in PAIRS:
            raise ToolkitError(f"There is no split {split!r}: choose from {', '.join(PAIRS)}.")
        wanted |= {f"{split}-{index:03d}": (split, index) for index in range(PAIRS[split])}
    dataset = Dataset.create(embedded_path())
    if wanted.keys() - dataset.names():
        from toolkit.datasets.simulator.fill import DISTANCES_M, Order, fill

        with dataset.locked():
            orders = []
            for name in sorted(wanted.keys() - dataset.names()):
                split, index = wanted[name]
                seed = (list(PAIRS).index(split), index, _STREAM)
                orders.append(Order(name, seed, DISTANCES_M[index % len(DISTANCES_M)], split=split))
            if orders:
                console.note(f"Simulating {len(orders)} pairs, once, into {dataset.path}")
                fill(dataset, orders)
    return dataset


def resolve_dataset(path: Path | None, splits: Iterable[str] = SPLITS) -> Dataset:
    """The set at `path`; without one the default set, or the simulated set if there is none yet."""
    if path is not None:
        simulated = path.resolve() == embedded_path().resolve()
        return embedded_dataset(splits) if simulated else Dataset.open(path)
    # A default folder that holds anything is the user's data, even where it is no valid set.
    if any(defaults.DATASET.glob("[!.]*")):
        return Dataset.open(defaults.DATASET)
    console.note(f"There is no data set at {defaults.DATASET}, so this uses SIMULATED pairs.")
    return embedded_dataset(splits)

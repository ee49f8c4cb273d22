"""Filling and checking a data set, and propagating outlines. No package does the same jobs."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

from toolkit.evaluation.bench.harness import Comparison


def _simulate(count: int, scratch: Path) -> None:
    from toolkit.datasets.simulator.fill import add_simulated

    add_simulated(scratch / str(count), count)


def _add(count: int, scratch: Path) -> Callable[[], object]:
    from toolkit.datasets.ingest.add import Adder, AddSettings

    def work() -> object:
        adder = Adder(Path(mkdtemp(dir=scratch)), AddSettings())
        adder.add_folders([scratch / str(count) / "pairs"])
        return adder.dataset.assign_splits()

    return work


def _check(count: int, scratch: Path) -> Callable[[], object]:
    from toolkit.datasets.check import check_dataset
    from toolkit.datasets.store import Dataset

    return lambda: check_dataset(Dataset.open(scratch / str(count)))


def _propagate(count: int, scratch: Path) -> Callable[[], object]:
    from toolkit.camera.pair import prepare_pair
    from toolkit.datasets.store import Dataset
    from toolkit.positioning.propagate import propagate

    shots = [
        (prepare_pair(pair.image("left"), pair.image("right"), pair.rig), pair.outlines("left") or [])
        for pair in Dataset.open(scratch / str(count)).pairs()
        if pair.rig
    ]
    return lambda: [propagate(*shot) for shot in shots]


def comparisons() -> list[Comparison]:
    jobs = (
        ("add and split", _add, 3),
        ("check", _check, 3),
        ("propagate", _propagate, 3),
        ("add and split", _add, 30),
    )
    prepare = {count: partial(_simulate, count) for _, _, count in jobs}
    return [
        Comparison(
            job,
            f"{count} pairs, 1080p",
            {"data set": partial(setup, count)},
            {},
            prepare=prepare[count],
            large=count > 3,
        )
        for job, setup, count in jobs
    ]
